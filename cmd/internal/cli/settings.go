package cli

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	configFlag = "config"

	// These are keys of a flag's annotations.
	originKey  = "muster-origin"
	ambientKey = "muster-ambient"
)

// Variable returns the environment variable of a flag that the command has or inherits, or "" if it has none.
// A subcommand's name is part of it, so that --gpus of `muster run` is not the MUSTER_GPUS that a worker is given.
func Variable(command *cobra.Command, flag string) string {
	if !settable(flag) {
		return ""
	}
	words := slices.Concat([]string{"MUSTER"}, strings.Fields(owner(command, flag).CommandPath())[1:], []string{flag})
	return strings.ToUpper(strings.ReplaceAll(strings.Join(words, "_"), "-", "_"))
}

func settable(flag string) bool { return flag != "help" && flag != versionFlag }

// owner returns the command that defines a flag of this one.
func owner(command *cobra.Command, flag string) *cobra.Command {
	for command.HasParent() && command.LocalFlags().Lookup(flag) == nil {
		command = command.Parent()
	}
	return command
}

// Ambient marks flags whose variables the packages read themselves, and weigh against what a worker knows.
// Such a variable leaves its flag unset, and still counts for more than the file.
func Ambient(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		annotate(flags.Lookup(name), ambientKey, "")
	}
}

// Origin returns the variable, or the file and line, that set a flag. It is empty if the flag was typed or left alone.
func Origin(flag *pflag.Flag) string { return strings.Join(flag.Annotations[originKey], "") }

func annotate(flag *pflag.Flag, key, value string) {
	if flag.Annotations == nil {
		flag.Annotations = map[string][]string{}
	}
	flag.Annotations[key] = []string{value}
}

// Configure sets the flags that were not typed: from the environment, or else from the config file. They then count as changed.
func Configure(command *cobra.Command) error {
	var open []*pflag.Flag
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed && settable(flag.Name) {
			open = append(open, flag)
		}
	})
	var rest []*pflag.Flag
	for _, flag := range open {
		variable := Variable(command, flag.Name)
		if text := strings.TrimSpace(os.Getenv(variable)); text == "" {
			rest = append(rest, flag)
		} else if flag.Annotations[ambientKey] == nil {
			if err := (setting{variable, split(flag, text)}).apply(flag); err != nil {
				return err
			}
		}
	}
	path := command.Flags().Lookup(configFlag).Value.String()
	if path == "" {
		return nil
	}
	settings, err := readConfig(path, command.Root())
	if err != nil {
		return Exit(BadInput, err)
	}
	for _, flag := range rest {
		if s, found := settings[flag]; found {
			if err := s.apply(flag); err != nil {
				return err
			}
		}
	}
	return nil
}

// A setting is a flag's values, and where they were written.
type setting struct {
	origin string
	values []string
}

func (s setting) apply(flag *pflag.Flag) error {
	for _, value := range s.values {
		if err := flag.Value.Set(value); err != nil {
			return BadInputf("%s: %q is no value for --%s: %s", s.origin, value, flag.Name, advice(flag, err))
		}
		flag.Changed = true
	}
	annotate(flag, originKey, s.origin)
	return nil
}

func advice(flag *pflag.Flag, err error) string {
	switch flag.Value.Type() {
	case "bool":
		return "write true or false"
	case "int":
		return "write a whole number"
	case "float64":
		return "write a number"
	}
	return err.Error()
}

func repeats(flag *pflag.Flag) bool {
	_, is := flag.Value.(pflag.SliceValue)
	return is
}

// split cuts a variable of a repeated flag at its commas, but for those within the value of a pair, as in accel=in(A,B).
func split(flag *pflag.Flag, text string) (values []string) {
	if !repeats(flag) {
		return []string{text}
	}
	for part := range strings.SplitSeq(text, ",") {
		if last := len(values) - 1; last >= 0 && strings.Contains(values[last], "=") && !strings.Contains(part, "=") {
			values[last] += "," + part
		} else {
			values = append(values, strings.TrimSpace(part))
		}
	}
	return values
}

var flagName = regexp.MustCompile(`--[a-z][a-z0-9-]*`)

// origins ends an error's message with where the flags that it speaks of were set, since the user did not type them.
func origins(command *cobra.Command, message string) string {
	named := flagName.FindAllString(message, -1)
	var notes []string
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if origin := Origin(flag); origin != "" && !strings.HasPrefix(message, origin+": ") && (slices.Contains(named, "--"+flag.Name) || quotes(message, flag)) {
			notes = append(notes, fmt.Sprintf("--%s is set by %s", flag.Name, origin))
		}
	})
	if len(notes) == 0 {
		return ""
	}
	return " (" + strings.Join(notes, "; ") + ")"
}

// quotes reports whether a message quotes a value of the flag, or a half of one of its pairs.
func quotes(message string, flag *pflag.Flag) bool {
	values := []string{flag.Value.String()}
	if list, is := flag.Value.(pflag.SliceValue); is {
		values = list.GetSlice()
	}
	return slices.ContainsFunc(values, func(value string) bool {
		return slices.ContainsFunc(strings.SplitN(value, "=", 2), func(half string) bool { return strings.Contains(message, strconv.Quote(half)) })
	})
}
