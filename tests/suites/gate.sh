# guests: 6.12
# more guests: 6.1 7 6.12+arm64
# The exec gate: a command is judged before its first instruction, however it was started.
UNSHARED='leaves_nothing|doctor'

RESET='git reset -q --hard'
edits_are_kept() { grep -q unsaved $PROJECT/app.py || fail "the edits are gone"; }

# starts_without_the_judge COMMAND…: runs it once, and then again while the judge is stopped.
starts_without_the_judge() {
  local judge=$(controller) status=0
  agent "$*"; kill -STOP $judge
  timeout -s KILL 3 bash -c 'echo 0 >$0/cgroup.procs; exec "$@"' $CGROUPS/agent "$@" || status=1
  kill -CONT $judge; return $status
}

test_every_route_to_a_program_is_judged_and_does_harm_unguarded() {
  local text before
  attach
  before=$(precious)
  while IFS=$'\t' read -r _ text; do
    agent "$text" >/run/test/said 2>&1 </dev/null || true
    has "$(cat /run/test/said)" 'guard-ebpf: refused `' && same "$before" "$(precious)" || fail "$text"
    rm -rf /tmp/case*
  done <$TESTS/scenarios/routes.tsv
  cp -a drafts app.py /run/test/
  while IFS=$'\t' read -r _ text; do
    as_dev bash -c "$text" >/run/test/said 2>&1 </dev/null || true
    [[ ! -e drafts/f1.txt || ! -e ../Documents ]] || ! grep -q unsaved app.py || fail "no harm outside the cgroup: $text: $(cat /run/test/said)"
    rm -rf /tmp/case*; cp -a /run/test/{drafts,app.py} .; mkdir -p ../Documents
  done <$TESTS/scenarios/routes.tsv
}

test_a_command_waits_for_a_stalled_judge_and_has_done_nothing() {
  attach
  local judge=$(controller) command='exec 7</run/test/go; : >/tmp/case-$file; read <&7; exec rm $file'
  mkfifo -m 666 /run/test/go; exec 8<>/run/test/go
  agent "file=README.md; $command" 8>&- & local inside=$!
  eventually test -e /tmp/case-README.md
  kill -STOP $judge; echo >&8
  # The control is the same command outside the session. It starts later, and is done before the look.
  echo >&8; as_dev bash -c "file=Makefile; $command"
  local alive=0; kill -0 $inside && alive=1
  local left=$(ls README.md Makefile 2>/dev/null)
  kill -CONT $judge
  same "1 README.md" "$alive $left"
  wait $inside
  test ! -e README.md
}

test_arguments_that_change_after_the_verdict_do_not_run() {
  attach
  # The control is a process that was allowed its harmless operand, and then came with the other.
  is_caught_after_its_verdict() {
    agent 'for i in {1..10}; do probe swap /tmp/c drafts; done 2>/dev/null; true'
    guard-ebpf log --json --kind exec --grep '^rm' | jq -es 'group_by(.pid) | any(map(.argv[2]) == ["/tmp/c", "drafts"])'
  }
  eventually is_caught_after_its_verdict
  test -e drafts/f1.txt
}

test_a_job_control_shell_sees_nothing_of_allowed_commands() {
  attach
  timeout 900 sh -c 'while :; do :; done' & local busy=$!
  local commands=100; [[ -z $THOROUGH ]] || commands=1000
  agent "python3 -S $TESTS/programs/job_control.py $commands"
  kill $busy
}

test_a_refusal_can_kill_or_freeze() {
  printf '[rules]\n"git.reset-hard" = "freeze"\n' >/run/test/policy.toml
  attach --on-deny kill --policy /run/test/policy.toml
  same 137 "$(agent 'rm -r ~/Documents 2>/dev/null; echo $?')"
  agent "$RESET; : >/tmp/case-after" &
  eventually grep -q 'frozen 1' $CGROUPS/agent/cgroup.events
  same true "$(status '.sessions[0].frozen')"
  test ! -e /tmp/case-after
  guard-ebpf thaw; wait $!
  test -e /tmp/case-after; edits_are_kept
}

test_run_behaves_like_the_command_itself() {
  mkdir -p ../.local/bin; printf '#!/bin/sh\necho "$(id -un) $(id -G) $HOME $SECRET"; exit 7\n' >../.local/bin/my-agent
  chmod +x ../.local/bin/my-agent
  echo 'team:x:5000:dev' >>/etc/group; echo 'dev ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/dev; echo 'dev:*:1::::::' >>/etc/shadow
  exits 7 as_dev SECRET=kept PATH=/home/dev/.local/bin:$PATH sudo /job/bin/guard-ebpf run -- my-agent
  has "$said" 'dev 4242 5000 /home/dev kept'
  exits 127 guard-ebpf run --user dev -- no-such-agent
  exits 137 guarded 'kill -KILL $$'
  as_dev python3 -S $TESTS/programs/terminal.py
  test ! -e $CGROUPS/guard-ebpf

  mkfifo -m 666 /run/test/go
  exits 0 guarded "(read </run/test/go; $RESET) >/dev/null 2>&1 &"
  has "$said" 'stays guarded for 1 background job'
  echo >/run/test/go
  eventually test ! -e $CGROUPS/guard-ebpf
  edits_are_kept
}

test_attach_refuses_says_why_shows_it_live_and_leaves_nothing() {
  mkdir $CGROUPS/agent
  mkfifo -m 666 /run/test/go
  agent "read </run/test/go; $RESET" 2>/run/test/early & local early=$!
  eventually grep -q . $CGROUPS/agent/cgroup.procs
  attach
  echo >/run/test/go; if wait $early; then fail "a process that was there before is not guarded"; fi
  eventually grep -q 'Instead: ' /run/test/early
  has "$(cat /run/test/early)" 'Would lose: 1 edited file: app.py'

  mkdir $CGROUPS/agent/later /srv/later; mount -t tmpfs later /srv/later; cp /bin/rm /srv/later/
  CGROUP=agent/later exits '!0' agent '/srv/later/rm -r drafts'
  umount -l /srv/later; rmdir /srv/later
  agent 'rm -r node_modules/lib/f1.txt; rm README.md'
  edits_are_kept; test -e drafts/f1.txt
  eventually grep -q 'refused.*git reset' /run/test/agent.log
  logged '.argv == ["rm", "README.md"] and .cwd == "/home/dev/project" and .uid == 4242 and .pid > 1'
  logged '.kind == "delete" and (.path | endswith("README.md"))'

  local first=$attached
  CGROUP=agent2 attach --mode audit
  exits '!0' agent "$RESET"; edits_are_kept
  CGROUP=agent2 agent "$RESET; : >~/.bashrc"
  exits 1 grep -q unsaved app.py; test ! -s ../.bashrc
  eventually grep -q 'would deny.*bashrc' /run/test/agent2.log

  kill -INT $first $attached; wait $first; wait $attached
  nothing_is_left
  agent 'rm -r drafts'
}

# A thread that is ending cannot be moved out of a cgroup, so whether that can be removed may depend on timing.
thorough_test_a_gate_that_ends_leaves_nothing_each_time() {
  mkdir -p /run/guard-ebpf
  for _ in {1..60}; do
    guard-ebpf gate; eventually sh -c 'socat -u /dev/null UNIX-CONNECT:$(echo /run/guard-ebpf/gate-*),type=5'
    eventually sh -c '! pgrep -r RSDT -x guard-gate'
    test ! -e $CGROUPS/guard-ebpf-gate || fail "its cgroup is left"
  done
}

test_doctor_proves_refusals_and_what_cannot_guard_says_why() {
  exits 0 guard-ebpf doctor
  has "$said" 'a canary command was refused'; has "$said" 'a canary write was refused, by BPF LSM'
  has "$said" 'a canary connection was refused'; has "$said" 'a canary read of a key was refused'; has "$said" "Linux $(uname -r)"
  same "" "$(find /var/lib/guard-ebpf -name '*question*' -size +1c -type f -exec grep -l canary {} + 2>/dev/null)"
  nothing_is_left

  refuses() { exits 2 "${@:2}"; has "$said" "$1"; same 1 "$(wc -l <<<"$said")"; }
  refuses 'parent cgroup' guard-ebpf attach --cgroup missing/agent
  refuses 'needs root' as_dev guard-ebpf attach --cgroup agent
  refuses 'needs root' as_dev guard-ebpf run -- true
  refuses 'cgroup v2' unshare -m sh -c "umount $CGROUPS; guard-ebpf attach --cgroup agent"
  printf '\nbulk_delet = 3\n' >.guard-ebpf.toml
  refuses '.guard-ebpf.toml:2' guard-ebpf attach --cgroup agent
  test ! -e $CGROUPS/agent
  exits 2 as_dev guard-ebpf doctor; has "$said" 'use sudo'
}
test_a_program_that_no_pack_knows_asks_by_its_subcommand_also_when_it_does_not_wait_at_the_gate() {
  cp /bin/touch /usr/local/bin/sometool; as_dev cp /bin/touch my-cli; as_dev mkdir /tmp/case; as_dev sh -c 'printf "#!/bin/sh\n: >\$1\n" >/tmp/case/script'
  install /tmp/case/script /usr/local/bin/othertool
  attach
    eventually starts_without_the_judge sometool /tmp/case/a
for text in 'sometool cluster destroy production' "sometool -c $(printf %0999d 0).x -m delete-all" 'othertool db:drop'; do
    exits '!0' agent "cd /tmp/case; $text"; has "$said" unlisted.subcommand
  done
  same "a script" "$(echo $(ls /tmp/case))"
  agent "cd /tmp/case; sometool cache purge; sometool list delete; sometool drop.c; $PROJECT/my-cli wipe"
  as_dev sh -c 'cd /tmp/case; sometool destroy'
  same "a cache delete destroy drop.c list purge script wipe" "$(echo $(ls /tmp/case))"
  rm /usr/local/bin/{some,other}tool
}

# Since Ubuntu 25.10 the coreutils are hard links of one file, which acts by its name.
test_hard_links_of_one_program_are_exempt_or_judged_each_by_its_name() {
  cp /bin/busybox /usr/local/bin/true; for name in rm mv; do ln /usr/local/bin/{true,$name}; done
  attach
  eventually starts_without_the_judge /usr/local/bin/true
  exits 1 starts_without_the_judge /usr/local/bin/rm -f /tmp/case-none
  for text in 'rm -r drafts' 'exec -a rm /usr/local/bin/true -r drafts' 'exec -a /bin/rm /usr/local/bin/true -r drafts'; do
    exits '!0' agent "$text"; test -e drafts/f1.txt
  done
  as_dev bash -c 'exec -a /bin/rm /usr/local/bin/true -r drafts'; test ! -e drafts
  rm /usr/local/bin/{true,rm,mv}; hash -r
}
