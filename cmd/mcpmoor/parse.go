package main

import (
	"flag"
	"strings"
)

// parse sets the flags, which may stand anywhere before a "--", and returns the
// command with its operands. A command's own flags follow its name. The command
// is returned with an error too, if the line got that far.
func (f *flags) parse(args []string) (cmd *command, operands []string, err error) {
	set := flag.NewFlagSet("", flag.ContinueOnError)
	f.forAll(set)
	var program []string
	for onlyOperands := false; len(args) > 0; {
		arg := args[0]
		args = args[1:]
		switch {
		case !onlyOperands && arg == "--" && isProgram(cmd, operands, args):
			program, args = args, nil
		case !onlyOperands && arg == "--":
			onlyOperands = true
		case !onlyOperands && len(arg) > 1 && arg[0] == '-':
			if cmd != nil && cmd.name == "add" && len(operands) > 1 {
				// Taking the server's --yes or --verbose as ours would drop it unseen.
				return cmd, nil, usagef(`put "--" before a command that has flags, and mcpmoor's own flags before that`)
			}
			if args, err = setFlag(set, arg, args); err != nil {
				return cmd, nil, err
			}
		case cmd != nil:
			operands = append(operands, arg)
		default:
			if cmd, err = findCommand(arg); err != nil {
				return nil, nil, err
			}
			cmd.declare(f, set)
		}
	}
	if cmd == nil {
		return nil, nil, usagef("no command was given")
	}
	operands, err = f.takeDirect(cmd, operands, program)
	switch {
	case err != nil:
		return cmd, nil, err
	case f.serverTimeout < 0:
		return cmd, nil, usagef("--timeout cannot be negative")
	case f.codeTimeout != 0 && !f.codeMode:
		return cmd, nil, usagef("--code-timeout needs --code-mode")
	case f.direct != nil && len(operands) < cmd.fewest:
		return cmd, nil, usagef("%s needs %s", cmd.name, cmd.directOperands())
	case f.direct != nil && cmd.takesServer() && cmd.most >= 0 && len(operands) > cmd.most:
		return cmd, nil, usagef("too many arguments for %s: leave out SERVER with --url or -- COMMAND", cmd.name)
	case len(operands) < cmd.fewest:
		return cmd, nil, usagef("%s needs %s", cmd.name, cmd.operands)
	case cmd.most >= 0 && len(operands) > cmd.most:
		return cmd, nil, usagef("too many arguments for %s", cmd.name)
	}
	return cmd, operands, nil
}

// setFlag sets one flag, whose value may be the first of rest, and returns what remains.
func setFlag(set *flag.FlagSet, arg string, rest []string) ([]string, error) {
	spelt, value, hasValue := strings.Cut(arg, "=")
	name := strings.TrimPrefix(spelt[1:], "-")
	if name == "h" || name == "help" {
		return nil, flag.ErrHelp
	}
	known := set.Lookup(name)
	if known == nil {
		if owners := commandsWith(name); owners != nil {
			return nil, usagef("%s is a flag of %s, and comes after the command's name", spelt, listOf(owners))
		}
		return nil, usagef("unknown flag %s", spelt)
	}
	placeholder, _ := flag.UnquoteUsage(known)
	if !hasValue && placeholder == "" {
		value = "true"
	} else if !hasValue && len(rest) > 0 && !strings.HasPrefix(rest[0], "--") { // A flag is no value.
		value, rest = rest[0], rest[1:]
	}
	if value == "" {
		return nil, usagef("--%s needs a value", name)
	}
	if err := set.Set(name, value); err != nil {
		// For these the flag package says only "parse error".
		if want, ok := map[string]string{"": "true or false", "N": "a whole number", "DURATION": "a duration such as 30s or 5m"}[placeholder]; ok {
			return nil, usagef("--%s takes %s", name, want)
		}
		return nil, usagef("--%s: %w", name, err)
	}
	return rest, nil
}

// commandsWith returns the commands that have a flag of their own by that name.
func commandsWith(name string) (owners []string) {
	for _, cmd := range commands() {
		set := flag.NewFlagSet("", flag.ContinueOnError)
		if cmd.declare(new(flags), set); set.Lookup(name) != nil {
			owners = append(owners, cmd.name)
		}
	}
	return owners
}

func listOf(names []string) string {
	if last := len(names) - 1; last > 1 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, " and ")
}

// pairs splits a flag's values. Its error quotes none, since they may be secrets.
func pairs(flagName string, values []string, separator string) (map[string]string, error) {
	split := map[string]string{}
	for _, pair := range values {
		name, value, ok := strings.Cut(pair, separator)
		if !ok || name == "" {
			return nil, usagef("%s takes NAME%sVALUE", flagName, separator)
		}
		split[name] = value
	}
	return split, nil
}
