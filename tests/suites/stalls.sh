# guests: 6.12
# more guests: 6.1+nolsm
# No outsider waits for the guard, whatever stalls or storms.

test_a_frozen_disk_and_a_killed_controller_hold_up_no_outsider() {
  truncate -s 100M /run/test/image; mkfs.ext4 -q /run/test/image >/dev/null
  mkdir /var/lib/guard-ebpf; mount -o loop /run/test/image /var/lib/guard-ebpf
  trap 'fsfreeze -u /var/lib/guard-ebpf 2>/dev/null || true; umount -l /var/lib/guard-ebpf' EXIT
  serve; attach --background
  local judge=$(controller)
  fsfreeze -f /var/lib/guard-ebpf
  agent 'rm -f /tmp/case-none; echo more >>notes.md'
  is_stuck() { grep -q ') D' /proc/$judge/task/*/stat; }
  eventually is_stuck
  outsiders_are_served
  kill -KILL $judge
  agent 'rm README.md' & local command=$!
  outsiders_are_served
  # The control: the dead controller is still there, with its descriptors open.
  is_stuck; test -e README.md
  fsfreeze -u /var/lib/guard-ebpf
  serve; wait $command
  test ! -e README.md
}

test_a_stalled_fuse_server_holds_up_neither_outsiders_nor_other_sessions() {
  serve; attach --background; CGROUP=agent2 attach --background
  as_dev mkdir /tmp/case-source; cp /bin/rm /tmp/case-source/; as_dev mkdir mounted
  bindfs -f /tmp/case-source mounted & local server=$!
  trap "kill -KILL $server; umount -l $PROJECT/mounted" EXIT
  eventually mounted/rm --version
  # Settings that appear on the mount are noticed, and are not touched once it stalls.
  local secret=$(head -c 18 /dev/urandom | base64)
  as_dev sh -c "echo API_TOKEN=$secret >/tmp/case-source/.env"
  is_kept() { ! CGROUP=agent2 agent 'cat mounted/.env' 2>&1 | grep -qF "$secret"; }
  eventually is_kept
  local judge=$(controller) program commands=()
  kill -STOP $server
  for program in 'rm -r mounted/a' 'rm -r mounted/b' 'mounted/rm -f /tmp/case-none'; do
    agent "$program" 2>/dev/null & commands+=($!)
  done
  mounted/rm -f /tmp/case-none & commands+=($!)
  eventually sh -c "grep -q request_wait_answer /proc/$judge/task/*/wchan"
  outsiders_are_served
  # By then each session has looked for new secrets in the project.
  sleep 2; CGROUP=agent2 agent 'rm -f /tmp/case-none'
  kill -KILL $judge
  outsiders_are_served
  kill -0 "${commands[@]}"
}

thorough_test_a_storm_of_ten_thousand_forks_ends_nothing_and_fails_no_command() {
  serve; attach --background
  local before="$(controller) $(gate)" every=40; [[ -z $THOROUGH ]] || every=10
  agent "probe storm 10000 $every /bin/rm -f /tmp/case-none >/tmp/case-storm" & local storm=$!
  until [[ -s /tmp/case-storm ]]; do kill -0 $storm; sleep 1; done
  outsiders_are_served
  wait $storm
  same "$before" "$(controller) $(gate)"
  exits '!0' agent 'rm -r drafts'
}
