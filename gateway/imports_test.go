package gateway

import (
	"os/exec"
	"strings"
	"testing"
)

// Whatever the gateway links could force a gateway rollout when it changes.
func TestGatewayLinksNoBusinessLogic(t *testing.T) {
	t.Parallel()
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	check(t, err)
	for _, banned := range []string{"redis", "k8s.io", "holdfast/stateserver", "holdfast/controllers", "jwt"} {
		if strings.Contains(string(deps), banned) {
			t.Errorf("it depends on %s", banned)
		}
	}
}
