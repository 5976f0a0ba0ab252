package v1alpha1

import (
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// rolloutJSON is a RolloutSpec as it is written, where maxNodes is a number or a percentage. In Go the two are separate
// fields, because programs rely on MaxNodes being an int32.
type rolloutJSON struct {
	rolloutFields
	MaxNodes intstr.IntOrString `json:"maxNodes,omitzero"`
}

// rolloutFields is a RolloutSpec without its methods.
type rolloutFields RolloutSpec

// MarshalJSON implements [json.Marshaler].
func (s RolloutSpec) MarshalJSON() ([]byte, error) {
	written := rolloutJSON{rolloutFields(s), intstr.FromInt32(s.MaxNodes)}
	if s.MaxNodes == 0 && s.MaxNodesPercent != 0 {
		written.MaxNodes = intstr.FromString(fmt.Sprintf("%d%%", s.MaxNodesPercent))
	}
	return json.Marshal(written)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *RolloutSpec) UnmarshalJSON(text []byte) error {
	var written rolloutJSON
	if err := json.Unmarshal(text, &written); err != nil {
		return err
	}
	*s = RolloutSpec(written.rolloutFields)
	s.MaxNodes = written.MaxNodes.IntVal
	if written.MaxNodes.Type == intstr.String {
		if _, err := fmt.Sscanf(written.MaxNodes.StrVal, "%d%%", &s.MaxNodesPercent); err != nil {
			return fmt.Errorf("maxNodes %q is not a percentage: %w", written.MaxNodes.StrVal, err)
		}
	}
	return nil
}
