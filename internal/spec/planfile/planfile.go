// Package planfile reads what can be planned: a request, or a job.
package planfile

import (
	"errors"

	"github.com/muster/muster/internal/spec/placefile"
	"github.com/muster/muster/job"
	"github.com/muster/muster/placement"
)

// Parse takes a job file for what it would reserve, with all of its roles.
func Parse(name string, data []byte) (placement.Request, error) {
	if request, err := placement.ParseRequest(name, data); !errors.Is(err, placefile.ErrJobFile) {
		return request, err
	}
	spec, err := job.Parse(name, data)
	if err != nil {
		return placement.Request{}, err
	}
	layout, err := spec.Layout()
	named := map[string]bool{}
	for _, role := range layout.Request.Roles {
		named[role.Name] = true
	}
	for _, role := range layout.Roles {
		if !named[role.Name] {
			layout.Request.Roles = append(layout.Request.Roles, placement.Role{Name: role.Name, Bundles: role.Bundles})
		}
	}
	return layout.Request, err
}
