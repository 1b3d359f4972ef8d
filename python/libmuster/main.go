// Command libmuster is the shared library under the Python package. Build it with -buildmode=c-shared.
package main

import (
	_ "github.com/muster/muster/python/internal/control"
	_ "github.com/muster/muster/python/internal/data"
	_ "github.com/muster/muster/python/internal/hosting"
)

func main() {}
