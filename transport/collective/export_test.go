package collective

const (
	MaxSmall = maxSmall
	MaxChunk = maxChunk
)
