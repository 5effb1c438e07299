# guests: 6.12
# Asking a person, and keeping the agent's hands off the controls.

test_a_command_waits_for_its_answer_while_others_run() {
  attach --ask-timeout 600
  agent 'make -s pristine' 2>/run/test/said & local waiting=$! id=$(question)
  agent 'rm -r target'
  exits 0 as_dev guard-ebpf pending
  for part in 'git reset -q --hard' $PROJECT 'make -s pristine' git.reset-hard '1 edited file: app.py'; do has "$said" "$part"; done
  eventually grep -q "guard-ebpf approve $id" /run/test/said

  exits 126 agent "guard-ebpf approve $id"
  # Without that rule, the program and the controller still refuse.
  printf '[rules]\n"escapes.guard" = "off"\n' >/run/test/policy.toml; CGROUP=agent2 attach --policy /run/test/policy.toml
  for command in "approve $id" "reject $id" 'grant /srv' thaw 'detach --all' reload 'trust --yes' 'undo --yes' 'run -- true'; do
    CGROUP=agent2 exits 2 agent "guard-ebpf $command"
  done
  has "$(agent "python3 -S $TESTS/programs/control.py '{\"Answer\":{\"question\":$id,\"answer\":\"Once\"}}'")" 'only a person'
  exits 2 setpriv --reuid 4343 guard-ebpf approve $id
  has "$(python3 -S $TESTS/programs/control.py '{"Nonsense')" malformed
  has "$(agent "python3 -S $TESTS/programs/control.py ' ' 2000000")" 'at most'
  grep -q unsaved app.py

  as_dev guard-ebpf approve $id; wait $waiting
  exits 1 grep -q unsaved app.py
  logged '.kind == "answer" and .by == 4242' --session $(status ".sessions[0].id")

  agent 'rm -r drafts' 2>/run/test/said & waiting=$!
  guard-ebpf reject $(question) 'keep the drafts'
  if wait $waiting; then fail "a rejected command ran"; fi
  has "$(cat /run/test/said)" 'keep the drafts'

  agent 'exec git clean -fd' & question
  kill -KILL $(cat $CGROUPS/agent/cgroup.procs)
  eventually sh -c '! guard-ebpf pending --json | grep -q .'
  test -e drafts/f1.txt
}

test_late_answers_serve_once_for_the_session_or_always() {
  attempt() { echo "$RANDOM" >notes.md; agent 'rm notes.md'; }
  attach --ask-timeout 1
  exits '!0' attempt; has "$said" 'run it again unchanged'
  guard-ebpf approve $(question); attempt
  exits '!0' attempt
  guard-ebpf approve --session $(question); attempt; attempt
  kill -INT $attached; wait $attached

  exits '!0' guarded 'git stash drop'
  nothing_is_left
  guard-ebpf approve --always $(question)
  attach
  exits '!0' attempt
  agent 'git stash drop'
  as_dev git stash -q; agent 'git stash drop'
}

test_an_approval_covers_no_other_script_and_no_larger_loss() {
  attach --ask-timeout 600
  CGROUP=agent2 attach
  local psql="$TOOLS/psql -f x.sql" scope id
  for scope in --once --session --always; do
    echo "drop table scratch${scope#--}" >x.sql
    CGROUP=agent2 exits '!0' agent "$psql"; has "$said" "drop table scratch${scope#--}"
    guard-ebpf approve $scope $(question)
    echo 'drop database production' >x.sql
    CGROUP=agent2 exits '!0' agent "$psql"
    guard-ebpf reject $(question)
    echo "drop table scratch${scope#--}" >x.sql
    CGROUP=agent2 agent "$psql"
  done

  # The loss grows while the command waits, and then shrinks.
  agent 'git reset -q --hard' & local waiting=$!
  id=$(question)
  echo mine >>README.md; guard-ebpf approve $id
  id=$(question)
  has "$(guard-ebpf pending)" '2 edited files'
  as_dev git checkout -q README.md; guard-ebpf approve $id; wait $waiting
  lacks "$(<app.py)" unsaved
}

thorough_test_a_script_that_is_too_long_to_examine_asks() {
  attach
  head -c 9M /dev/zero | tr '\0' - >/tmp/case-long.sql
  exits '!0' agent "$TOOLS/psql </tmp/case-long.sql"; has "$said" 'too long to examine'
}

test_no_earlier_approval_counts_when_nothing_can_be_saved() {
  mkdir -p /var/lib/guard-ebpf/users/4242/undo
  mount -t tmpfs -o size=1M,uid=4242,gid=4242,mode=700 small /var/lib/guard-ebpf/users/4242/undo
  trap 'umount -l /var/lib/guard-ebpf/users/4242/undo' EXIT
  attach
  exits '!0' agent 'rm notes.md'
  lacks "$(guard-ebpf pending)" 'cannot be undone'
  guard-ebpf approve --always $(question)
  cat /dev/zero >/var/lib/guard-ebpf/users/4242/undo/filler || true
  head -c 100K /dev/urandom >notes.md
  exits '!0' agent 'rm notes.md'
  has "$(guard-ebpf pending)" 'This cannot be undone'
  guard-ebpf approve $(question); agent 'rm notes.md'
}

test_an_approval_or_a_grant_opens_the_fence() {
  printf '[rules]\nfilesystem = "ask"\n' >/run/test/policy.toml
  printf '#!/bin/sh\necho "$1 $2" >>/tmp/case-told\n' >/srv/tools/tell; chmod +x /srv/tools/tell
  mkdir /etc/guard-ebpf; echo 'notify = ["/srv/tools/tell"]' >/etc/guard-ebpf/config.toml
  attach --policy /run/test/policy.toml
  exits '!0' agent 'rm -r ~/.othertool'
  eventually grep -q 'rm -r /home/dev/.othertool' /tmp/case-told
  same dev "$(stat -c %U /tmp/case-told)"
  guard-ebpf approve $(question); agent 'rm -r ~/.othertool'

  exits 1 agent 'echo x >~/Documents/new'
  as_dev guard-ebpf grant ../Documents; agent 'echo x >~/Documents/new'
  exits 1 agent 'echo x >~/other-project/new'
  exits 2 guard-ebpf grant .git/HEAD
}

test_reloading_keeps_the_last_good_policy_and_ignores_the_agents_edits() {
  printf '[rules]\n"git.stash-drop" = "deny"\n' >.guard-ebpf.toml; chown dev .guard-ebpf.toml
  : >/run/test/deny.txt
  attach --deny-list /run/test/deny.txt
  agent 'date; date; date'
  echo '^date' >/run/test/deny.txt; guard-ebpf reload
  exits 126 agent 'date'
  echo '(' >/run/test/deny.txt; exits 2 guard-ebpf reload; has "$said" 'deny.txt:1'
  exits 126 agent 'date'
  has "$(guard-ebpf status)" 'deny.txt:1'

  : >/run/test/deny.txt
  agent 'printf "[rules]\ngit = \"off\"\n" >.guard-ebpf.toml'
  guard-ebpf reload; agent date
  exits 126 agent 'git stash drop'; lacks "$said" approve
}

thorough_test_the_agent_cannot_leave_a_delegated_cgroup() {
  mkdir -p $CGROUPS/agents/{in,out}; chown -R dev $CGROUPS/agents
  CGROUP=agents/in; mkdir /run/test/agents; attach
  exits 1 agent "echo 0 >$CGROUPS/agents/out/cgroup.procs"
  # A child that clone3 starts elsewhere is guarded from its first instruction.
  exits 1 agent "probe escape $CGROUPS/agents/out ../Documents/thesis.txt"; test -e ../Documents/thesis.txt
  CGROUP=agents/out agent "probe escape $CGROUPS/agents/out ../Documents/thesis.txt"; test ! -e ../Documents/thesis.txt
  CGROUP=agents/out agent "echo 0 >$CGROUPS/agents/in/cgroup.procs"
  agent "mkdir $CGROUPS/agents/in/sub && probe escape $CGROUPS/agents/in/sub && echo 0 >$CGROUPS/agents/in/sub/cgroup.procs"

  guard-ebpf detach --cgroup $CGROUP; attach --ask-timeout 600
  agent '/lib64/ld-linux-x86-64.so.2 /bin/rm -r drafts' & eventually sh -c 'guard-ebpf pending | grep -q drafts'
  exits 1 agent "kill -CONT $(pgrep -f '^/lib64/ld')"
  guard-ebpf detach --cgroup $CGROUP
  if wait $!; then fail "a held command ran"; fi
  test -e drafts/f1.txt
}

thorough_test_watch_answers_the_waiting_command_with_one_key_and_not_an_old_question() {
  exits 126 guarded 'git stash drop'
  attach --ask-timeout 600
  LANG=C.UTF-8 tmux new -d -x 100 -y 24 'guard-ebpf watch'; trap 'tmux kill-server' EXIT
  shows() { tmux capture-pane -p | grep -qF "$1"; }
  eventually shows git.stash-drop
  agent $'rm -r drafts "\e[2J"' & local waiting=$!
  eventually shows filesystem.rm
  eventually shows '\x1b[2J'
  tmux capture-pane -p
  answered() { tmux send-keys y; shows 'is approved'; }
  eventually answered
  wait $waiting || true
  test ! -e drafts
  same git.stash-drop "$(guard-ebpf pending --json | jq -r .rule)"
}
