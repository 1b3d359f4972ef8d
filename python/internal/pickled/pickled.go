// Package pickled is what a Python actor and its callers must agree on, beside muster/_messages.py.
// The type of a request is its caller's dialect, such as "Python 3.12 with Muster 0.1.0".
package pickled

import "github.com/muster/muster/internal/pb"

// The types of a result.
const (
	// Returned is the pickle of what a method returned.
	Returned = "python.returned"
	// Raised is a [Failure], as JSON.
	Raised = "python.raised"
)

// Failure is an exception that a method raised.
type Failure struct {
	Summary, Traceback string
	// Pickle is in base64, and empty if the exception has none.
	Pickle string
}

// Caller says what sent a request.
func Caller(request *pb.Value) string {
	if request.GetEncoding() == pb.Value_FOREIGN {
		return request.Type
	}
	return "Go"
}
