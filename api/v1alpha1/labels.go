package v1alpha1

// Labels that the operator sets on what it creates.
const (
	// LabelInstance is the IMCluster's name.
	LabelInstance = "app.kubernetes.io/instance"
	// LabelComponent is gateway, stateserver or redis.
	LabelComponent = "app.kubernetes.io/component"
	// LabelRevision is the revision of a pod, or of the object that runs it.
	LabelRevision = "holdfast.im/revision"
	// LabelRole is what a gateway pod was last told to be: serving, standby or
	// draining. A pod that has been told nothing lacks it.
	LabelRole = "holdfast.im/role"
)
