package job

import (
	"slices"
	"strings"

	"github.com/muster/muster/internal/spec/yamlfile"
)

// positions returns the position of each role by name.
func (s Spec) positions() (map[string]int, error) {
	positions := make(map[string]int, len(s.Roles))
	for i, role := range s.Roles {
		if _, taken := positions[role.Name]; taken {
			return nil, invalid("roles", "two roles are named %q", role.Name)
		}
		positions[role.Name] = i
	}
	return positions, nil
}

// order returns the positions of the roles, each after those that it names in
// the given field. It refuses an unknown name and a cycle.
func (s Spec) order(field string, positions map[string]int, names func(Role) []string) ([]int, error) {
	const unseen, entered, done = 0, 1, 2
	var (
		state = make([]int, len(s.Roles))
		order []int
		trail []string
		visit func(int) error
	)
	visit = func(i int) error {
		role := s.Roles[i]
		state[i], trail = entered, append(trail, role.Name)
		for _, name := range names(role) {
			next, known := positions[name]
			switch {
			case !known:
				return role.blame(invalid(field, "%s names the unknown role %s; %s", field, yamlfile.Quote(name), yamlfile.Suggest(name, s.roleNames(), "roles")))
			case state[next] == entered:
				cycle := strings.Join(trail[slices.Index(trail, name):], " -> ")
				return role.blame(invalid(field, "%s goes round in a circle: %s -> %s", field, cycle, name))
			case state[next] == unseen:
				if err := visit(next); err != nil {
					return err
				}
			}
		}
		state[i], trail = done, trail[:len(trail)-1]
		order = append(order, i)
		return nil
	}
	for i := range s.Roles {
		if state[i] == unseen {
			if err := visit(i); err != nil {
				return nil, err
			}
		}
	}
	return order, nil
}

func (s Spec) roleNames() []string {
	names := make([]string, len(s.Roles))
	for i, role := range s.Roles {
		names[i] = role.Name
	}
	return names
}
