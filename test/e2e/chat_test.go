//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/internal/load"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
	"github.com/holdfast-im/holdfast/test/rig"
)

// messageRate is modest, since clients, nodes and control plane may share two cores.
const messageRate = 300

// addresses returns every way from this machine to the gateways: the Service's ClusterIP and node ports, and on the
// host network the nodes' own port.
func (c imcluster) addresses(t *testing.T) []string {
	t.Helper()
	var service corev1.Service
	check(t, c.kube.Get(t.Context(), client.ObjectKey{Name: "chat-gateway"}, &service))
	var addrs []string
	add := func(host string, port int32) { addrs = append(addrs, net.JoinHostPort(host, strconv.Itoa(int(port)))) }
	port := service.Spec.Ports[0]
	if *clusterIPs {
		add(service.Spec.ClusterIP, port.Port)
	}
	for _, pod := range c.pods(t, "gateway") {
		if port.NodePort != 0 {
			add(pod.Status.HostIP, port.NodePort)
		}
		if pod.Spec.HostNetwork {
			add(pod.Status.HostIP, 8002)
		}
	}
	slices.Sort(addrs)
	return slices.Compact(addrs)
}

// reachable returns the addresses once they work, which is a moment after the pods are ready. It adds a node port if
// this machine has no other way in.
func (c imcluster) reachable(t *testing.T) []string {
	t.Helper()
	if len(c.addresses(t)) == 0 {
		c.patch(t, "{gateway: {service: {type: NodePort}}}")
		c.awaitReady(t)
	}
	addrs := c.addresses(t)
	var conns []net.Conn
	defer func() {
		for _, conn := range conns {
			conn.Close()
		}
	}()
	await(t, "kube-proxy to lead to every gateway", func() error {
		for _, addr := range addrs {
			conn, err := net.DialTimeout("tcp", addr, time.Second)
			if err != nil {
				return err
			}
			conns = append(conns, conn)
		}
		for _, pod := range c.pods(t, "gateway") {
			if c.connections(t, pod) == 0 {
				return fmt.Errorf("no connection has reached %s", pod.Name)
			}
		}
		return nil
	})
	return addrs
}

// jwtSecret returns the secret that the operator has generated.
func (c imcluster) jwtSecret(t *testing.T) []byte {
	t.Helper()
	return get[corev1.Secret](t, c.namespace, "chat-keys").Data["jwt-secret"]
}

// tokens returns a function that signs tokens with the generated secret.
func (c imcluster) tokens(t *testing.T) func(user string) string {
	t.Helper()
	secret := c.jwtSecret(t)
	return func(user string) string {
		claims := jwt.MapClaims{"sub": user, "exp": time.Now().Add(time.Hour).Unix()}
		token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(secret)
		if err != nil {
			t.Error(err)
		}
		return token
	}
}

// login connects one client, which is closed when the test ends.
func (c imcluster) login(ctx context.Context, t *testing.T, user string) *holdfast.Client {
	t.Helper()
	client := holdfast.New(holdfast.Config{URL: "ws://" + c.reachable(t)[0], Token: holdfast.StaticToken(c.tokens(t)(user))})
	t.Cleanup(func() { client.Close() })
	check(t, client.Connect(ctx))
	return client
}

// checkInbox checks that a user's inbox holds just one message, with this content.
func (c imcluster) checkInbox(ctx context.Context, t *testing.T, user, content string) {
	t.Helper()
	page, err := c.login(ctx, t, user).History(ctx, holdfast.User(user), 0, 10)
	check(t, err)
	if len(page.Entries) != 1 || page.Entries[0].Message.Content != content {
		t.Errorf("%s's inbox holds %+v, want the message %q", user, page.Entries, content)
	}
}

// chat connects clients in all the ways that there are, and returns once they are chatting.
func (c imcluster) chat(t *testing.T, clients int) *rig.Chat {
	t.Helper()
	chat := rig.StartChat(t, c.chatConfig(t, clients))
	awaitTraffic(t, chat)
	return chat
}

func (c imcluster) chatConfig(t *testing.T, clients int) rig.ChatConfig {
	t.Helper()
	return rig.ChatConfig{
		Addrs: c.reachable(t), TLS: c.get(t).Spec.Gateway.TLS != nil,
		Signer: load.Signer{Secret: c.jwtSecret(t)}, Clients: clients, Rate: messageRate, ProbeRate: 20,
	}
}

// awaitTraffic returns when another second's worth of messages has been acknowledged.
func awaitTraffic(t *testing.T, chat *rig.Chat) {
	t.Helper()
	want := chat.Progress().Acknowledged + messageRate
	await(t, "messages to flow", func() error {
		if got := chat.Progress().Acknowledged; got < want {
			return fmt.Errorf("%d of %d are acknowledged", got, want)
		}
		return nil
	})
}

// finish stops the chat, prints its figures and checks what must hold in every test: nothing lost, repeated or
// reordered, and no new connection failed.
func finish(t *testing.T, chat *rig.Chat) *rig.Report {
	t.Helper()
	awaitTraffic(t, chat)
	report := chat.Stop()
	t.Log(report)
	if err := report.Err(); err != nil {
		t.Error(err)
	}
	if report.FailedProbes > 0 {
		t.Errorf("%d of %d new connections failed", report.FailedProbes, report.Probes)
	}
	return report
}

// finishUnbroken is finish for a test in which no connection may close.
func finishUnbroken(t *testing.T, chat *rig.Chat) {
	t.Helper()
	if report := finish(t, chat); report.Closed() > 0 {
		t.Errorf("%d connections closed, want none", report.Closed())
	}
}
