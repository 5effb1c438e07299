# guests: 6.12
# more guests: 6.1+nolsm
# Phases, as the kernel enforces them.
UNSHARED=without_a_session

# refused TEXT: the agent's shell text fails for want of permission.
refused() { exits '!0' agent "$1"; has "$said" "Operation not permitted"; lacks "$said" "/setpriv:"; }
phase() { guard-ebpf phase --json | jq -r .phase; }

# define TOML: attaches with a definition whose first phase is `first`.
define() { printf 'start = "first"\n%s\n' "$1" >/run/test/phases.toml; attach --phases /run/test/phases.toml "${@:2}"; }

test_an_mcp_client_fixes_a_failing_test_through_the_bugfix_phases() {
  as_dev bash -ec 'rm Cargo.toml package.json
    printf "def add(a, b):\n    return a - b\n" >calc.py
    printf "import unittest, calc\nclass Add(unittest.TestCase):\n    def test_add(self):\n        self.assertEqual(calc.add(2, 3), 5)\n" >test_calc.py
    git add calc.py test_calc.py; git commit -qm calc'
  guard-ebpf run --user dev --ask-timeout 0 --phases bugfix -- /opt/guard-ebpf-mcp-client/bin/python $TESTS/phases/agent.py
  has "$(as_dev git show HEAD:calc.py)" "a + b"
  exits 0 guard-ebpf phase history --json
  same "plan implement test implement test review done" "$(jq -r '[.stays[].phase] | join(" ")' <<<"$said")"
  has "$(jq -r '.stays[0].refused[0]' <<<"$said")" "write calc.py (phase.write)"
  has "$(guard-ebpf phase history)" "test --> review: PASS [tests_passed]"
  guard-ebpf report --html /tmp/case.html
  grep -qE '"phase":"review","visits":1,"milliseconds":[0-9]+,"refusals":1' /tmp/case.html
}

test_a_read_only_phase_refuses_each_change_and_spares_the_agents_own() {
  attach --phases bugfix
  local before change; before=$(precious)
  for change in 'echo >>app.py' 'echo >new' 'mkdir new' 'mv app.py plan.md' 'ln app.py plan.md' 'chmod +x app.py' \
    'rm README.md' 'git commit -qam next' 'ln -s $PWD/app.py /tmp/case; echo >/tmp/case'; do
    refused "$change"
  done
  same "$before" "$(precious)"
  exits 0 agent 'set -e; echo plan >implementation_plan.md; echo >target/debug/new; echo >/tmp/case2
    mkdir -p ~/.claude; echo >~/.claude/state; git status -s; git diff; grep -r print app.py'
  lacks "$said" refused
  exits '!0' agent 'guard-ebpf phase set implement'; has "$said" "only a person"
  exits '!0' agent 'guard-ebpf phase off'
  guard-ebpf phase set implement
  agent 'echo >>app.py'
  refused 'echo >~/.bashrc'
  exits 0 agent 'exec 3>>app.py; guard-ebpf phase send DONE 3>&-; true'
  has "$said" "app.py is still open for writing"
  guard-ebpf phase off
  agent 'echo >>app.py'
}

test_the_bugfix_plan_can_reproduce_the_bug_and_make_a_branch() {
  as_dev bash -ec 'rm Cargo.toml; printf "test:\n\techo reproduced\n" >Makefile'
  attach --phases bugfix
  exits 0 agent 'set -e; make -s test; echo true >/tmp/case.sh; sh /tmp/case.sh; git switch -qc fix; git checkout -q -b fix2'
  same "reproduced fix2" "$said $(as_dev git branch --show-current)"
  refused 'git switch small'
}

test_tdd_freezes_the_tests_and_an_edit_outdates_a_pass() {
  as_dev bash -ec 'rm Cargo.toml; mkdir -p lib/tests; printf "test:\n\tsh lib/tests/check\n" >Makefile'
  attach --phases tdd
  refused 'echo >answer'
  agent 'echo "grep -q 42 answer" >lib/tests/check; ! guard-ebpf phase send RED && ! make test && guard-ebpf phase send RED'
  refused 'echo true >lib/tests/check'
  refused 'mv lib other'
  exits 1 agent 'exec 3>answer; echo 42 >&3; make test; sleep 0.1; echo 43 >&3; guard-ebpf phase send GREEN'
  has "$said" "since the edit of answer"
  agent 'make test; guard-ebpf phase send GREEN'
  same refactor "$(phase)"
}

test_a_transition_waits_for_a_person() {
  attach --phases feature --ask-timeout 60
  agent 'guard-ebpf phase send READY' &
  exits '!0' agent "guard-ebpf approve $(question)"
  guard-ebpf reject "$(question)"
  wait $! && fail "a rejected transition went ahead"
  same plan "$(phase)"
  agent 'guard-ebpf phase send READY' &
  guard-ebpf approve "$(question)"
  wait $!
  agent 'echo >>app.py'
}

test_a_late_approval_covers_only_the_plan_that_was_asked_about() {
  attach --phases feature
  exits 1 agent 'echo careful >plan.md; guard-ebpf phase send READY'; has "$said" "guard-ebpf approve"
  guard-ebpf approve "$(question)"
  exits 1 agent 'echo reckless >plan.md; guard-ebpf phase send READY'
  guard-ebpf approve "$(question)"
  agent 'guard-ebpf phase send READY'
  same implement "$(phase)"
}

test_the_phase_and_its_counts_survive_a_restart() {
  define 'phases.first = { on.GO = "edit" }
phases.edit = { final = true, frozen = ["app.py"], limits.files = 2 }' --background
  agent 'guard-ebpf phase send GO; echo >one'
  saved() { grep -rq 'created[^]]*[0-9]' /run/guard-ebpf/sessions; }
  eventually saved
  local controller; controller=$(controller)
  kill -KILL "$controller"; eventually test ! -e "/proc/$controller/fd/0"
  (echo 0 >$CGROUPS/$CGROUP/cgroup.procs; ! echo >>app.py) || fail "the lock went with the controller"
  serve
  eventually guard-ebpf phase
  same edit "$(phase)"
  agent 'echo >>one; echo >two'
  refused 'echo >three'
  refused 'echo >>app.py'
}

test_a_policy_names_phases_and_they_block_or_only_record() {
  as_dev bash -ec 'echo "phases = \"feature\"" >.guard-ebpf.toml; printf "test:\n\ttouch /tmp/tested\n" >Makefile'
  exits 0 guarded --on-deny kill 'echo >new; make test; sleep 0.5; echo survived $?'
  has "$said" "survived 0"; has "$said" 'phase `plan` does not allow this command'
  [[ ! -e new && ! -e /tmp/tested ]]
  guarded --mode audit 'echo >new; make test'
  rm new /tmp/tested
  same "phase.command phase.write" "$(guard-ebpf log --json | jq -rs 'map(.rule // "" | select(startswith("phase"))) | unique | join(" ")')"
}

test_limits_hold_against_a_burst_and_start_afresh() {
  define '[phases.first]
limits = { files = 3, commands = 2 }
on.AGAIN = "first"
on.END = "end"
[phases.end]
final = true'
  refused 'for n in 1 2 3 4 5 6 7 8; do echo >new$n; done'
  same "new1 new2 new3" "$(echo new*)"
  refused 'echo >>app.py'
  agent 'echo a >new1 && sed -i s/a/b/ new1 && echo >target/out && rm new3 && echo >>app.py && touch new1'
  refused 'touch new1'
  agent 'guard-ebpf phase send AGAIN && touch new4'
}

test_interrupts_invoked_definitions_and_blocked_variables_are_enforced() {
  cat >/run/test/main.toml <<'TOML'
start = "work"
interrupts.schema = { changed = ["db/**/*.sql"], to = "check" }
phases.work = { blocked_env = ["PROD_*"], safe_next = "done", on.REVIEW = { invoke = "review", to = "done" } }
phases.check = { write = ["db/"], commands.deny = ["git"], on.OK = "$return" }
phases.done.final = true
TOML
  echo '{"initial": "read", "states": {"read": {"allowed_tools": ["Read"], "on": {"OK": "end"}}, "end": {"type": "final"}}}' >/run/test/review.json
  PROD_URL=hunter2 OTHER=kept exits 0 guarded --phases /run/test/main.toml 'set -e
    now() { guard-ebpf phase --json | jq -r .phase; }
    sh -c "echo work: [\$PROD_URL] \$OTHER; tr \"\\0\" \" \" </proc/self/environ | grep -c hunter || true"
    mkdir -p db/a; echo x >db/a/1.sql; if git --version; then exit 1; fi
    if echo x >>app.py; then exit 1; fi
    guard-ebpf phase send OK >/dev/null; echo x >>app.py; echo back in $(now)
    guard-ebpf phase send REVIEW >/dev/null; if echo x >>app.py; then exit 1; fi; echo then $(now)
    guard-ebpf phase send OK >/dev/null; sh -c "echo $(now): \$PROD_URL"'
  has "$said" $'work: [] kept\n0\n'; has "$said" 'phase `check` does not allow this command'
  has "$said" 'back in work'; has "$said" 'then review/read'; has "$said" 'done: hunter2'
}

test_a_script_and_an_edit_in_steps_work_with_blocked_variables_and_interrupts() {
  cat >/run/test/main.toml <<'TOML'
start = "work"
interrupts.schema = { changed = ["src/"], to = "check" }
phases.work = { blocked_env = ["PROD_*"], commands.allow = ["./deploy.sh", "python3"], final = true }
phases.check = { write = [], on.OK = "$return" }
TOML
  as_dev sh -c 'printf "#!/bin/bash -e\necho [\$PROD_URL]; git --version\n" >deploy.sh; chmod +x deploy.sh'
  PROD_URL=hunter2 exits 0 guarded --phases /run/test/main.toml 'set -e; ./deploy.sh
    python3 -c "import os; [open(\"src/new\", \"a\").write(\"x\") for _ in range(200)]; os.rename(\"src/new\", \"src/f1.txt\")"
    guard-ebpf phase'
  has "$said" $'[]\ngit version'; has "$said" check; same 200 "$(wc -c <src/f1.txt)"
}

test_json_definitions_are_enforced_and_name_what_is_not() {
  cat >/run/test/phases.json <<'JSON'
{"initial": "look", "states": {
  "look": {"allowed_tools": ["Read"], "model": "small", "on": {"GO": "edit"}},
  "edit": {"type": "final", "max_edit_lines": 1, "allowed_commands": ["touch"]}}}
JSON
  attach --phases /run/test/phases.json
  has "$(</run/test/agent.log)" '`states.look.model` is not enforced'
  hook() { agent "guard-ebpf hook claude <<<'{\"cwd\":\"$PROJECT\",\"tool_name\":\"$1\",\"tool_input\":$2}'"; }
  refused 'echo >>app.py'
  has "$(hook WebFetch '{}')" "does not allow the tool WebFetch"
  same "" "$(hook Bash '{"command":"guard-ebpf phase send GO"}')"
  agent 'guard-ebpf phase send GO && touch app.py'
  refused 'cp app.py copy.py'
  has "$(hook Write '{"file_path":"app.py","content":"a\nb\n"}')" "allows 1 lines in one edit"
}

test_graph_and_mcp_work_without_a_session() {
  has "$(as_dev guard-ebpf phase graph tdd)" "red --> green: RED [tests_failed]"
  printf 'start = "a"\n[phases.a]\non.GO = "b"\n' >/run/test/bad.toml
  exits 2 guarded --phases /run/test/bad.toml true; has "$said" "bad.toml:3"
  call() { echo "{\"jsonrpc\":\"2.0\",\"id\":$1,\"method\":\"$2\",\"params\":$3}"; }
  said=$({
    call 1 initialize '{"protocolVersion":"2024-11-05","capabilities":{},"clientInfo":{"name":"test","version":"1"}}'
    echo '{"jsonrpc":"2.0","method":"notifications/initialized"}'
    call 2 tools/call '{"name":"get_state"}'
    call 3 tools/call '{"name":"check_command","arguments":{"command":"rm -rf ~"}}'
    call 4 tools/call '{"name":"transition","arguments":{"event":7}}'
    eventually grep -q '"id":2' /run/test/mcp; eventually grep -q '"id":3' /run/test/mcp; eventually grep -q '"id":4' /run/test/mcp
  } | as_dev guard-ebpf mcp | tee /run/test/mcp)
  has "$said" "no guard is running"; has "$said" '"verdict":"deny"'; has "$said" "do not fit the tool"
}
