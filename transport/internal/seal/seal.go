// Package seal keeps other modules from implementing the interfaces of package transport, so that
// a later release can add methods. Embedding one of those interfaces, to wrap it, still works.
package seal

// Each interface has a method of its own, so that one struct can embed several.
type (
	// Endpoint seals transport.Endpoint.
	Endpoint interface{ sealEndpoint() }
	// Link seals transport.Link.
	Link interface{ sealLink() }
	// Group seals transport.Group.
	Group interface{ sealGroup() }
)

// A Mark is embedded by the types that implement them.
type Mark struct{}

func (Mark) sealEndpoint() {}
func (Mark) sealLink()     {}
func (Mark) sealGroup()    {}
