//go:build !amd64

package reduce

func vectorAdd(_, _ []float32) int { return 0 }

func vectorWiden(bool, []float32, []uint16) int { return 0 }

func vectorNarrow(bool, []uint16, []float32) int { return 0 }
