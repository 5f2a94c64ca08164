"""Rules and commands that `test-claude` gives to both Claude Code's shell tool and cleat.

`a`, `b` and `c` are harmless programs. The project has `file`, `.env` and a folder `sub`.
"""

from harness import Json

CHAINS = ["a x && b x", "a x; a y", "a x | tail -n 1", "a x\na y", "a x || echo no", "cd . && a x"]
CHAINS += ["if a x; then a y; fi", "for v in 1 2; do a x; done", "for v in 1; do a $v; done"]
WRAPPED = ["timeout 5 a x", "time a x", "nice a x", "nohup a x", "stdbuf -oL a x", "command a x"]
WRAPPED += ["echo x | xargs a", "LANG=C a x", "NO_COLOR=1 RUST_LOG=info a x"]
PLAIN = ["a", "a x", "'a' \"x y\"", "a x 2>&1", "a x >/dev/null", "a $HOME", "a f*"]
PLAIN += ["a <<'END'\nb x\nEND", "a x; echo $?", "sleep 0.1; a x"]
HIDDEN = ["FOO=1 a x", "env a x", "echo x | xargs -n1 a", "../bin/a x", "v=a; $v x", "echo $(a x)"]
HIDDEN += ["echo `a x`", "cat <(a x)", "(a x)", "{ a x; }", "a x &", "a x > made"]
OTHERS = ["ab x", "a x; c", "a $OTHER", "a x; cat /etc/passwd", "bash -c 'c'", "a x # note"]
FILES = ["touch made", "touch sub/made", "touch ../outside", "touch .claude/x", "cat file"]
FILES += ["cat .env", "cat /etc/passwd", "cat sub/../.env", "head -n 1 .env", "rm sub/made"]

# Each is the permissions of a settings file, and commands to try under them.
CASES: list[tuple[Json, list[str]]] = [
    ({"allow": ["Bash(a *)", "Bash(b:*)"]}, PLAIN + CHAINS + WRAPPED + HIDDEN + OTHERS),
    ({"allow": ["Bash"], "deny": ["Bash(a *)"]}, PLAIN + CHAINS + WRAPPED + HIDDEN + ["ab", "b a"]),
    (
        {"allow": ["Bash(a x)", "Bash(b * end)", "Bash(c*)"], "ask": ["Bash(c push:*)"]},
        ["a x", "a x y", "a", "b 1 2 end", "b end 1", "c", "c pull", "c push it", "a x && c push"],
    ),
    ({"allow": ["Bash(touch:*)", "Bash(cat:*)", "Bash(rm:*)"], "deny": ["Read(./.env)"]}, FILES),
]
