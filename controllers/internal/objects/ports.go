package objects

import (
	"fmt"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

const (
	labelPort           = "holdfast.im/port"
	annotationPushPort  = "holdfast.im/push-port"
	annotationAdminPort = "holdfast.im/admin-port"

	// On the pod network every revision has the same ports.
	gatewayPushPort  = 8004
	gatewayAdminPort = 8005

	// internalPorts is how many host ports, from spec.gateway.internalPortBase on, serve as push and admin ports.
	internalPorts = 100
)

// Ports are where a pod listens. A StateServer has only Admin.
type Ports struct {
	Client, Push, Admin int32
}

// PortsOf reads the ports of a pod or pod template. One that is not recorded is 0.
func PortsOf(pod *metav1.ObjectMeta) Ports {
	parse := func(text string) int32 {
		port, err := strconv.ParseUint(text, 10, 16)
		if err != nil {
			return 0
		}
		return int32(port)
	}
	return Ports{
		Client: parse(pod.Labels[labelPort]),
		Push:   parse(pod.Annotations[annotationPushPort]),
		Admin:  parse(pod.Annotations[annotationAdminPort]),
	}
}

func (p Ports) record(pod *metav1.ObjectMeta) {
	pod.Labels[labelPort] = fmt.Sprint(p.Client)
	pod.Annotations[annotationPushPort] = fmt.Sprint(p.Push)
	pod.Annotations[annotationAdminPort] = fmt.Sprint(p.Admin)
}

// ChoosePorts returns the ports of a new revision. On the host network it takes the lowest pair that no gateway in
// taken uses, and reports false if there is none.
func ChoosePorts(spec v1alpha1.GatewaySpec, taken []Ports) (Ports, bool) {
	if spec.Network != v1alpha1.NetworkHost {
		return Ports{Client: spec.Port, Push: gatewayPushPort, Admin: gatewayAdminPort}, true
	}
	used := map[int32]bool{spec.Port: true}
	for _, p := range taken {
		used[p.Client], used[p.Push], used[p.Admin] = true, true, true
	}
	for port := spec.InternalPortBase; port < spec.InternalPortBase+internalPorts; port += 2 {
		if !used[port] && !used[port+1] {
			return Ports{Client: spec.Port, Push: port, Admin: port + 1}, true
		}
	}
	return Ports{}, false
}
