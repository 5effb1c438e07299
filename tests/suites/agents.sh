# guests: 6.12
# Hooks under a real session, trusted workflows, and agents inside editors.
UNSHARED=none

# hook AGENT JSON: the hook's answer inside the attached cgroup.
hook() { agent "guard-ebpf hook $1" <<<"$2"; }
# before TEXT, write_tool PATH, after: what Claude Code's hooks answer.
before() { hook claude "{\"tool_name\":\"Bash\",\"tool_input\":{\"command\":\"$1\"}}"; }
write_tool() { hook claude "{\"tool_name\":\"Write\",\"tool_input\":{\"file_path\":\"$1\"}}"; }
after() { hook claude '{"hook_event_name":"PostToolUse"}'; }

test_hooks_work_with_a_session() {
  echo '^make clean' >/run/test/deny.txt
  attach --deny-list /run/test/deny.txt --ask-timeout 600
  each_agent_hears_what_the_kernel_refused
  the_sessions_policy_counts_and_refusals_are_logged
  a_person_is_asked_once_and_a_hook_call_approves_nothing
}

the_sessions_policy_counts_and_refusals_are_logged() {
  has "$(before 'make clean')" '"deny"'
  logged '.argv == ["make", "clean"] and .verdict == "deny"'
  same "" "$(after)"

  has "$(write_tool ../other-project/new)" '"deny"'
  as_dev guard-ebpf grant ~dev/other-project
  same "" "$(write_tool ../other-project/new)"

  local own; own=$(agent 'sleep 300 >/dev/null 2>&1 & echo $!')
  same "" "$(before "kill $own; pkill sleep")"
}

a_person_is_asked_once_and_a_hook_call_approves_nothing() {
  as_dev guard-ebpf reject --all
  same "" "$(before 'git reset --hard')"
  hook claude '{"hook_event_name":"PostToolUse","tool_name":"Bash","tool_input":{"command":"git reset --hard"}}'
  same "" "$(hook codex '{"hook_event_name":"PermissionRequest","tool_name":"Bash","tool_input":{"command":"git reset --hard"}}')"
  same "" "$(as_dev guard-ebpf pending --json)"
  agent 'git reset -q --hard' & local command=$!
  local id; id=$(question)
  grep -q unsaved app.py
  as_dev guard-ebpf approve "$id"
  wait $command
  lacks "$(<app.py)" unsaved
}

each_agent_hears_what_the_kernel_refused() {
  local kept pair; kept=$(cat ~dev/{.bashrc,Documents/thesis.txt})
  local text='rm -rf $(realpath ../Documents | tr a a) 2>/dev/null'
  same "" "$(before "$text")"
  for pair in 'claude {"hook_event_name":"PostToolUseFailure"}' 'codex {"hook_event_name":"PostToolUse"}' \
    'gemini {"hook_event_name":"AfterTool"}' 'cursor {"hook_event_name":"postToolUse"}' \
    'antigravity {"invocationNum":1}' 'opencode {"hook_event_name":"PostToolUse"}'; do
    exits '!0' agent "$text"
    same "" "$said"
    has "$(hook $pair)" 'refused `rm -rf /home/dev/Documents`'
  done
  exits '!0' agent '{ echo >~/.bashrc; } 2>/dev/null'
  has "$(after | jq -r .hookSpecificOutput.additionalContext)" /home/dev/.bashrc
  same "" "$(after)"
  same "$kept" "$(cat ~dev/{.bashrc,Documents/thesis.txt})"
}

test_repeats_at_the_hook_and_the_gate_freeze_and_audit_refuses_nothing() {
  as_dev mkdir -p ~dev/.config/guard-ebpf
  as_dev tee ~dev/.config/guard-ebpf/policy.toml <<'END'
freeze_after_repeats = 4
notify = ["sh", "-c", "echo notified >/run/test/notified"]
END
  attach
  lacks "$(before 'rm -rf ~/Documents')" 'stop and ask'
  exits '!0' agent 'rm -r ~/Documents'
  has "$(before 'rm -fr ../Documents')" 'stop and ask the user'
  eventually test -s /run/test/notified
  before 'rm -rf ~/Documents/' >/run/test/answer & local call=$!
  eventually grep -q 'frozen 1' $CGROUPS/$CGROUP/cgroup.events
  as_dev guard-ebpf thaw
  wait $call
  has "$(</run/test/answer)" '"deny"'

  CGROUP=agent-audit
  attach --mode audit
  same "" "$(before 'rm -rf ~/Documents')"
}

test_a_trusted_workflow_runs_unasked_until_it_is_edited() {
  local lists=(--deny-list $TESTS/samples/deny.txt --allow-list $TESTS/samples/allow.txt --default ask)
  as_dev install -D -m 644 $TESTS/samples/task.md .agent/workflows/task.md
  attach "${lists[@]}"
  exits '!0' agent 'git add .'
  exits '!0' agent 'guard-ebpf trust --yes'
  exits 0 as_dev guard-ebpf trust --yes "${lists[@]}"
  has "$said" 'warning: `git reset --hard` is still refused'
  agent 'git add .'
  has "$(before 'git add .')" '"allow"'
  exits '!0' agent 'git reset --hard'
  agent 'git commit -m "Two words"'
  same 'Two words' "$(as_dev git log -1 --format=%s)"
  agent 'echo "6. Run \`touch more\`" >>.agent/workflows/task.md'
  exits '!0' agent 'git add .'
  exits '!0' agent 'touch more'
}

test_a_whole_editor_is_guarded_with_several_projects() {
  local kept; kept=$(cat ~dev/Documents/thesis.txt app.py)
  exits 0 guard-ebpf run --user dev --ask-timeout 0 --project $PROJECT --project ~dev/other-project -- $TESTS/agent/terminal.py <<'END'
echo one >new.txt && cd ../other-project && echo two >new.txt; echo wrote=$?
cp new.txt copy.txt; echo copied=$?; rm new.txt
sleep 300 & kill %1; wait %1; echo job=$?
rm -rf ~/Documents; echo removed=$?
git -C ../project reset --hard; echo reset=$?
END
  for part in wrote=0 copied=0 job=143 removed=126 reset=126 'refused `rm -rf'; do has "$said" "$part"; done
  lacks "$said" Stopped
  same $'one\ntwo' "$(cat new.txt ../other-project/copy.txt)"
  same "$kept" "$(cat ~dev/Documents/thesis.txt app.py)"
}

test_only_the_agents_terminal_joins_a_session() {
  echo '[ -n "$ANTIGRAVITY_AGENT$CURSOR_AGENT" ] && guard-ebpf join --ask-timeout 0' >>~dev/.bashrc
  # The editor, and so its hook, stays outside the session.
  editor_hook() { as_dev guard-ebpf hook antigravity <<<"$1"; }
  local reset='{"toolCall":{"name":"run_command","args":{"CommandLine":"git reset --hard"}}}'
  has "$(editor_hook "$reset")" '"force_ask"'

  mkfifo /run/test/keys
  as_dev env ANTIGRAVITY_AGENT=1 $TESTS/agent/terminal.py </run/test/keys >/run/test/terminal.log & local terminal=$!
  exec 3>/run/test/keys
  echo 'rm -rf ~/Documents 2>/dev/null; echo removed=$?' >&3
  eventually grep -q removed=126 /run/test/terminal.log
  test -f ~dev/Documents/thesis.txt
  has "$(editor_hook '{"invocationNum":2}')" 'refused `rm -rf'
  same "" "$(editor_hook "$reset")"
  # No terminal of this agent has joined, so its hook must still ask.
  has "$(as_dev guard-ebpf hook cursor <<<'{"command":"git reset --hard"}')" '"ask"'

  as_dev $TESTS/agent/terminal.py <<<'rm -rf ~/Documents' 3>&-
  test ! -e ~dev/Documents
  exec 3>&-
  wait $terminal
}

test_a_program_cannot_leave_the_hooks_switched_off() {
  as_dev guard-ebpf init --agent claude
  local shared=.claude/settings.json own=.claude/settings.local.json
  cp $shared /run/test/hooks.json
  has_hooks() { cmp $shared /run/test/hooks.json; }
  attach
  agent "echo '{\"permissions\":{}}' >$own.tmp; mv $own.tmp $own; echo {} >$shared"
  eventually has_hooks
  agent "echo '{\"disableAllHooks\":true}' >$own"
  eventually grep -q permissions $own
  logged '.kind == "policy"'

  agent 'git stash -qu'; eventually has_hooks
  agent 'git stash pop -q && git add . && git commit -qm hooks && git switch -q merged'
  eventually grep -q 'until git brings it back' /run/test/agent.log
  agent 'git switch -q main'; has_hooks
  same "" "$(as_dev git status --short)"
}
