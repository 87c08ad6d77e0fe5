"""Completion scripts. Every word is written into the script, so pressing Tab starts no Python.

The three scripts work alike. After an option or a command that takes known words, they offer those. After
`name=` they offer its values, with the options that a --config-dir on the line holds. Otherwise they offer
names, and if none starts with what was typed, the keys that contain it. What is left is a file's name.
"""

import re
import shlex
from collections.abc import Iterable
from string import Template
from typing import Any

from glowcfg.cli.command import Invocation
from glowcfg.cli.commands.subject import Subject
from glowcfg.cli.program import GENERAL
from glowcfg.schema.scalars import Boolean
from glowcfg.sources.command_line import DIRECTIVES


class _ShellTemplate(Template):
    delimiter = "@@"


_BASH = _ShellTemplate(r"""# For ~/.bashrc: source <(@@program completion bash)
@@function() {
    local names=(@@names) values=(@@values) keys=(@@keys)
    local commands=(@@commands) following=(@@following) options=(@@options)
    local line=${COMP_LINE:0:COMP_POINT} word command= file i
    local -a typed=()
    local rest=$line piece='^[[:space:]]*((\\.|"[^"]*"|'"'[^']*'"'|[^[:space:]\\])+)(.*)$'
    while [[ $rest =~ $piece ]]; do
        typed+=("${BASH_REMATCH[1]}") rest=${BASH_REMATCH[3]}
    done
    [[ $rest ]] && typed+=("")
    local current=${typed[${#typed[@]}-1]} previous=${typed[${#typed[@]}-2]} found=() offered=()
    for ((i = 1; i < ${#typed[@]} - 1; i++)); do
        word=${typed[i]}
        [[ -z $command && " ${commands[*]} " == *" $word "* ]] && command=$word
        [[ $word == --config-dir || $word == -cd ]] && word=--config-dir=${typed[i+1]}
        [[ $word == --config-dir=* ]] || continue
        word=${word#*=}
        word=${word//[\\\"\']/}
        for file in "${word/#\~/$HOME}"/*/*.{yaml,yml}; do
            [[ $file =~ /([[:alnum:]_-]+)/([[:alnum:]_.-]+)\.ya?ml$ ]] || continue
            values+=("${BASH_REMATCH[1]}=${BASH_REMATCH[2]}") names+=("${BASH_REMATCH[1]}=")
        done
    done
    local plus=${current%%[!+]*}
    [[ $plus ]] && names=("${names[@]/#/$plus}") values=("${values[@]/#/$plus}")
    for word in "${following[@]}"; do
        [[ $word == "$command:$previous:"* || $word == ":$previous:"* ]] && offered+=("${word#*:*:}")
    done
    if ((${#offered[@]})); then :
    elif [[ $current == *=* ]]; then offered=("${values[@]}")
    else
        offered=("${names[@]}")
        [[ $command ]] || offered+=("${commands[@]}")
        for word in "${options[@]}"; do [[ $word == "$command:"* ]] && offered+=("${word#*:}"); done
    fi
    [[ " @@paths " == *" $previous "* ]] && return
    for word in "${offered[@]}"; do
        [[ $word == "$current"* && ($current || $word != -*) ]] && found+=("$word")
    done
    if [[ $current != *=* && $current != -* && ${offered[0]} == "${names[0]}" ]]; then
        while IFS= read -r file; do
            [[ $current ]] && found+=("$file") && compopt -o filenames 2> /dev/null
        done < <(compgen -f -- "$current")
        if ((!${#found[@]})); then
            for word in "${keys[@]}"; do [[ $word == *"$current"* ]] && found+=("$word="); done
            ((${#found[@]} > 1)) && found+=("$current")  # or bash would cut the word to their common start
        fi
    fi
    [[ ${#found[@]} == 1 && ${found[0]} == *= ]] && compopt -o nospace +o filenames 2> /dev/null
    # bash replaces only what follows the `=`.
    [[ $current == *=* && $COMP_WORDBREAKS == *=* ]] && found=("${found[@]#*=}")
    if [[ $current != *=* && $current == *:* && $COMP_WORDBREAKS == *:* ]]; then
        found=("${found[@]#"${current%:*}":}")
    fi
    COMPREPLY=("${found[@]}")
}
complete -o default -F @@function @@program
""")

_ZSH = _ShellTemplate(r"""#compdef @@program
# For ~/.zshrc, after compinit: source <(@@program completion zsh)
@@function() {
    local -a names=(@@names) values=(@@values) keys=(@@keys)
    local -a verbs=(@@commands) following=(@@following) switches=(@@options) offered
    local previous=${words[CURRENT-1]} word verb= file i
    for ((i = 2; i < CURRENT; i++)); do
        word=${words[i]}
        [[ -z $verb ]] && ((${verbs[(Ie)$word]})) && verb=$word
        [[ $word == (--config-dir|-cd) ]] && word=--config-dir=${words[i+1]}
        [[ $word == --config-dir=* ]] || continue
        for file in ${${(Q)word#*=}/#\~/$HOME}/*/*.(yaml|yml)(N); do
            values+=("${file:h:t}=${file:t:r}") names+=("${file:h:t}=")
        done
    done
    compset -P '+#'
    offered=(${${(M)following:#($verb|):${previous}:*}#*:*:})
    if [[ " @@paths " == *" $previous "* ]]; then _files
    elif (($#offered)); then compadd -a offered || compadd -M 'l:|=*' -a offered
    elif [[ $PREFIX == *=* ]]; then
        word=${PREFIX%%=*}
        offered=(${${(M)values:#$word=*}#*=})
        compset -P 1 '*='
        compadd -a offered || _files
    else
        offered=($names ${${(M)switches:#${verb}:*}#*:})
        [[ -n $verb ]] || offered+=($verbs)
        [[ -n $PREFIX ]] || offered=(${offered:#-*})
        compadd -Q -S '' -- ${(M)offered:#*=}
        compadd -- ${offered:#*=}
        [[ $PREFIX == -* ]] || _files
        ((compstate[nmatches])) || compadd -M 'l:|=*' -S = -a keys
    fi
}
if [[ $funcstack[1] == _@@program ]]; then @@function "$@"; else compdef @@function @@program; fi
""")

_FISH = _ShellTemplate(r"""# For ~/.config/fish/config.fish: @@program completion fish | source
function @@{function}_files
    complete -C "@@{function}_unknown $argv"  # fish offers files for a command that it does not know
end
function @@function
    set -l names @@names
    set -l values @@values
    set -l commands @@commands
    set -l following @@following
    set -l options @@options
    set -l typed (commandline -opc)
    set -l current (commandline -ct)
    set -l command ''
    set -l before ''
    for word in $typed[2..-1]
        test -z "$command"; and contains -- $word $commands; and set command $word
        set -l folder (string replace -f -- --config-dir= '' $word)
        contains -- $before --config-dir -cd; and set folder $word
        set folder (string replace -r -- '^~' $HOME $folder '')[1]
        if test -n "$folder"
            for file in $folder/*/*.yaml $folder/*/*.yml
                set -a values (string replace -r -- '.*/([^/]+)/([^/]+)\.ya?ml$' '$1=$2' $file)
                set -a names (string replace -r -- '.*/([^/]+)/[^/]+$' '$1=' $file)
            end
        end
        set before $word
    end
    if set -l plus (string match -r -- '^\++' $current)
        set names $plus$names
        set values $plus$values
    end
    set -l previous (string escape --style=regex -- "$before")
    set -l offered (string replace -rf -- "^($command)?:$previous:" '' $following)
    if contains -- $before @@paths
        @@{function}_files $current
    else if set -q offered[1]
        printf '%s\n' $offered
    else if string match -q -- '*=*' $current
        set -l name (string split -m1 -- = $current)
        string match -- "$name[1]=*" $values; or printf "%s\n" $name[1]=(@@{function}_files $name[2])
    else
        set offered $names (string replace -rf -- "^$command:" '' $options)
        test -z "$command"; and set -a offered $commands
        if string match -q -- '-*' $current
            string match -- '-*' $offered
        else
            string match -v -- '-*' $offered
            @@{function}_files $current
        end
    end
end
complete -c @@program -e
complete -c @@program -f -a '(@@function)'
""")

_SCRIPTS = {"bash": _BASH, "zsh": _ZSH, "fish": _FISH}
_PROJECT_OPTIONS = ["--tree", "--app"]
_PATH_OPTIONS = ["--config", "--config-dir", "--config-path", "--flagfile"]


def script(shell: str, call: Invocation[Any], subject: Subject) -> str:
    composer, request, commands = call.composer, call.request, call.commands
    search, registry = composer.search_path(request), composer.registry
    flags = [*registry.flags.values(), *registry.fields.values()]
    groups = [*search.groups(), *subject.choices()]
    names = [f"{group}=" for group in groups]
    values = [f"{group}={option}" for group in groups for option in search.options(group.partition("@")[0])]
    following = [f":--group:{group}" for group in composer.registry.groups if group]
    inner = [row.definition for row in subject.table() if not row.is_flag]
    names += [f"{leaf.key}=" for leaf in inner]
    values += [f"{leaf.key}={word}" for leaf in inner for word in leaf.type.choices if word]
    following += [f"explain:explain:{leaf.key}" for leaf in inner]
    for flag in (flag for flag in flags if flag.path):
        is_bool = isinstance(flag.type, Boolean)
        names += [
            f"{flag.key}=",
            *([f"--{flag.name}", f"--no{flag.name}"] if is_bool else [f"--{flag.name}="]),
        ]
        values += [
            f"{name}={word}" for name in (flag.key, f"--{flag.name}") for word in flag.type.choices if word
        ]
        following += [f":--{flag.name}:{word}" for word in flag.type.choices if word and not is_bool]
        following += [f"explain:explain:{name}" for name in (flag.key, flag.name, *flag.aliases)]
    paths = [*_PATH_OPTIONS, *(_PROJECT_OPTIONS if composer.program == "glowcfg" else ())]
    names += [*paths, "--config-name"]
    if composer.registry.is_open:
        for group in subject.choices():  # its options may lie in folders
            folders = [
                it for it in search.groups() if it.startswith(f"{group}/") and it not in subject.choices()
            ]
            values += [
                f"{group}={it[len(group) + 1 :]}/{name}" for it in folders for name in search.options(it)
            ]
        following += [f":--config-name:{name}" for name in search.options("")]
    else:
        names += [f"--{name}=" for name in DIRECTIVES if name != "flagfile"]
    names += [argument.names[0] for argument in GENERAL]
    options = []
    for command, arguments in [("", GENERAL), *((it.name, it.all_arguments) for it in commands)]:
        for argument in arguments:
            name, choices = argument.names[0], argument.details.get("choices", argument.suggestions)
            is_option = name.startswith("-")
            if is_option and command:
                options.append(f"{command}:{name}")
            if is_option or "choices" in argument.details:
                following += [f"{command}:{name if is_option else command}:{word}" for word in choices]
            else:  # these stand beside files' names and settings
                options += [f"{command}:{word}" for word in choices]
            values += [f"{name}={word}" for word in choices if is_option]
            if is_option and argument.details.get("metavar") in ("FILE", "DIR"):
                paths.append(name)
    program = re.sub(r"[^\w.+-]", "_", composer.program, flags=re.ASCII)
    return _SCRIPTS[shell].substitute(
        program=program,
        function=f"_{re.sub(r'[^A-Za-z0-9]', '_', program)}_complete",
        names=_words(names),
        values=_words(values),
        keys=_words(flag.key for flag in (*flags, *inner) if flag.path),
        commands=_words([*call.subcommands, *(command.name for command in commands)]),
        following=_words(following),
        options=_words(options),
        paths=_words(paths),
    )


def _words(words: Iterable[str]) -> str:
    """A word that needs quotes is left out, since completing would put it on the line without them."""
    return " ".join(word for word in dict.fromkeys(words) if shlex.quote(word) == word and "%" not in word)
