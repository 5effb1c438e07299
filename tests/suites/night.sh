# guests: 6.12
# more guests: 6.1+nolsm
# An unattended night: ordinary work goes on, refusals leave questions, and the morning takes one command.
UNSHARED=none

questions() { guard-ebpf pending --json | jq -r "$1"; }

thorough_test_other_set_ups_work_and_lose_nothing() {
  said=$($TESTS/scenarios/play $TESTS/scenarios/work.tsv 'kept|work' guard-ebpf run --ask-timeout 0 --) || fail "$(grep -v ^ok <<<"$said")"
}

test_a_new_tools_folder_serves_later_sessions_and_no_login_folder_is_made() {
  guarded 'mkdir -p ~/.config/newtool ~/visible; echo a >~/.config/newtool/state'
  PROJECT=~dev/other-project guarded 'echo b >~/.config/newtool/state'
  as_dev guard-ebpf undo --yes --session "$(guard-ebpf changes --sessions --json | jq -rs first.session)"
  same a "$(<~dev/.config/newtool/state)"
  exits 0 guarded 'cd; for f in bin .config/autostart .config/systemd .bashrc.d .local/bin .local/share/applications \
    .othertool/new Documents/new visible/new; do ! mkdir -p $f || exit; done; ! touch .newrc && ! ln -s Documents .vcpkg'
  rm -r ~dev/.config/newtool; as_dev mkdir ~dev/.config/newtool
  exits 1 guarded 'echo c >~/.config/newtool/state'
}

test_many_deletes_are_told_and_most_of_the_project_asks_beyond_the_session() {
  as_dev bash -ec "$(declare -f fill); fill gen 30; git add gen; git commit -qm gen gen"
  printf 'notify = ["sh", "-c", "echo $0 >>/tmp/case-told"]\n' >/run/test/policy.toml
  rmtree() { guarded --policy /run/test/policy.toml "python3 -Sc 'import shutil; shutil.rmtree(\"$1\")'"; }
  exits 0 rmtree gen; has "$said" 'deleted 30: '
  eventually grep -q 'has deleted .. of your files' /tmp/case-told
  exits 1 rmtree src; as_dev git checkout -q src
  exits 0 guard-ebpf approve "$(question)"; has "$said" 'may make one bulk delete'
  rmtree src; as_dev git checkout -q src
  exits 1 rmtree src; as_dev git checkout -q src
  guard-ebpf approve --always "$(question)"
  for turn in 1 2; do rmtree src; as_dev git checkout -q src; done
}

test_the_advice_names_the_narrowest_grant_and_following_it_works() {
  as_dev bash -ec 'mkdir ~/code; echo a | tee ~/code/{a,b}.txt ~/.ssh/config; git init -q --template= ~/code/lib; git -C ~/code/lib commit -q --allow-empty -m a'
  attach
  follow() {
    exits '!0' agent "$2"
    has "$said" "\`guard-ebpf grant /home/dev/$1\`"; same /home/dev/$1 "$(questions .grant.path)"
    guard-ebpf reject --all; guard-ebpf grant /home/dev/$1
    exits 0 agent "$2"
  }
  follow .gitconfig 'git config --global alias.co checkout'
  follow .ssh/config 'echo "Host *" >>~/.ssh/config'
  follow code/a.txt 'sed -i s/a/b/ ~/code/a.txt'
  follow code/lib 'git -C ~/code/lib branch new'
  agent 'cd; for f in .ssh/authorized_keys .ssh/id_ed25519 code/b.txt code/c.txt .bashrc; do ! echo >>$f || exit; done' 2>/dev/null

  exits 126 agent 'rm notes.md'; has "$said" 'git stash -u'
  agent 'git stash -u -q; test ! -e notes.md'
  exits 126 agent 'rm .env'; lacks "$said" 'git stash'
  PROJECT=~dev/other-project CGROUP=agent2 attach
  CGROUP=agent2 exits 126 agent 'rm ~/other-project/f1.txt'; lacks "$said" 'git stash'
}

test_a_refused_write_leaves_a_question_that_answers_for_one_session_or_for_the_project() {
  local write='git config --global alias.co checkout && cp app.py ~/.bashrc'
  exits '!0' guarded "$write"
  exits 0 guard-ebpf approve --always "$(question)"
  has "$said" "all sessions in $PROJECT may change /home/dev/.gitconfig"
  exits '!0' guarded "$write"
  same /home/dev/.bashrc "$(questions .grant.path)"
  guard-ebpf approve --all
  guarded "$write"
  exits '!0' guarded "$write"; lacks "$said" .gitconfig
  PROJECT=~dev/other-project exits '!0' guarded "$write"; has "$said" .gitconfig
  guard-ebpf reject --all

  attach
  exits 0 agent "guard-ebpf hook claude <<<'{\"tool_name\": \"Write\", \"tool_input\": {\"file_path\": \"/home/dev/.npmrc\"}}'"
  has "$said" "guard-ebpf approve $(question)"
  guard-ebpf approve "$(question)"
  agent 'echo >~/.npmrc'
}

test_a_refusal_that_is_shrugged_off_says_nothing_and_adds_up_to_nothing() {
  as_dev bash -ec 'git clone -q --template= . ../lib; touch -d "1 hour" ../lib/app.py'
  printf 'freeze_after_repeats = 2\n' >/run/test/policy.toml; attach --policy /run/test/policy.toml
  exits 0 agent 'for i in 1 2 3 4; do git -C ../lib status -s; done'
  same "" "$said"
  logged '.path == "/home/dev/lib/.git/index.lock"'
  same "" "$(questions .id)"
  has "$(guard-ebpf summary)" 'read in other projects 1: /home/dev/lib'; lacks "$(guard-ebpf summary)" index.lock
  exits 1 agent 'touch ../lib/new'
  has "$said" 'refused to create /home/dev/lib/new'; lacks "$said" frozen
}

test_ssh_shares_a_connection_through_a_socket_in_its_folder() {
  as_dev sh -ec 'cd ~/.ssh; rm id_ed25519; ssh-keygen -q -t ed25519 -N "" -f id_ed25519; cp id_ed25519.pub authorized_keys
    printf "Host box\nHostName 127.0.0.1\nPort 2222\nStrictHostKeyChecking no\nControlMaster auto\nControlPath ~/.ssh/cm-%%C\nControlPersist 600\n" >config'
  as_dev dropbearkey -t ed25519 -f /tmp/case-key; as_dev /usr/sbin/dropbear -r /tmp/case-key -p 127.0.0.1:2222 -P /tmp/case-sshd
  trap 'kill $(</tmp/case-sshd)' EXIT
  exits 0 guarded 'ssh box true && ssh -O check box && ssh -O exit box'
  lacks "$said" refused; has "$said" 'Master running'
}

test_the_agents_tmux_server_is_not_the_persons() {
  guarded 'tmux new-session -d -s work sleep 600 </dev/null >/dev/null 2>&1' >/run/test/run.log 2>&1
  as_dev tmux new-session -d -s mine sleep 600; trap 'as_dev tmux kill-server' EXIT
  same mine "$(as_dev tmux list-sessions -F '#S')"
  same 0::/ "$(</proc/$(as_dev tmux display-message -p '#{pid}')/cgroup)"
  guarded 'tmux new-session -d -s more true'
}

thorough_test_a_runaway_meets_a_limit_on_processes_and_is_frozen_before_the_disk_is_full() {
  printf 'max_processes = 30\n' >/run/test/policy.toml
  exits 0 guarded --policy /run/test/policy.toml "python3 -Sc 'import os, time
for made in range(100):
    try: os.fork() or (time.sleep(3), os._exit(0))
    except BlockingIOError: print(made); break
time.sleep(5)'"
  has "$said"$'\n' $'\n29\n'; has "$said" 'max_processes'

  mount -t tmpfs -o size=300M small /var/tmp; trap 'umount -l /var/tmp' EXIT
  attach
  (($(<$CGROUPS/agent/pids.max) > 10000))
  # An emulated CPU can stand still for a long time, so the writer is paced to leave the watch seconds.
  fallocate -l 260M /var/tmp/others
  agent 'exec perl -e "open BIG, q(>/var/tmp/big); select undef, undef, undef, 0.05 while syswrite BIG, 1 x 2**17"' & local writer=$!
  local first=$(question)
  same "limits.disk true" "$(questions .rule) $(status '.sessions[0].frozen')"
  guard-ebpf approve $first
  eventually sh -c "guard-ebpf pending --json | jq -e '.id > $first'"
  guard-ebpf reject "$(question)"
  if wait $writer; then fail "the writer was not ended"; fi
  (($(df --output=avail /var/tmp | tail -n 1) > 0))
  agent 'rm /var/tmp/big'
  guard-ebpf detach --cgroup agent
  same max "$(<$CGROUPS/agent/pids.max)"
}

test_run_names_its_project_and_ends_with_a_summary_whose_commands_work() {
  as_dev sh -c 'mkdir -p packages/a; touch packages/a/AGENTS.md'; cd packages/a
  exits 0 guard-ebpf run --user dev --ask-timeout 0 -- true
  [[ $said =~ ^"guard-ebpf: guarding $PROJECT (session "[0-9a-f]{8}")"$ ]] || fail "$said"
  cd $PROJECT
  exits 0 guarded 'rm README.md; mkdir .git/hooks; echo true >.git/hooks/pre-push; chmod +x .git/hooks/*; git commit -qam night; git push -q; git stash drop 2>/dev/null; true'
  same "${said#*$'\n'}" "guard-ebpf: $(as_dev guard-ebpf summary)"
  for part in 'will run as you 1: .git/hooks/pre-push' 'deleted 1: README.md' night 'pushed 1' 'refused 1: `git stash drop`' 'open questions 1'; do
    has "$said" "$part"
  done
  (($(wc -l <<<"$said") <= 24))
  local json=$(as_dev guard-ebpf summary --json) command
  same '["README.md","git.stash-drop",1]' "$(jq -c '[.changes.deleted[0], .refusals[0].rule, (.questions | length)]' <<<"$json")"
  while read -r command; do exits 0 as_dev $command <<<y; done < <(jq -r '.next[].command' <<<"$json")
  test -e README.md
}

test_one_step_is_taken_back_and_later_ones_stay() {
  as_dev sh -c 'seq 20 >list'
  guarded 'sed -i s/^2$/two/ list; sleep 1; sed -i s/^18$/eighteen/ list; sleep 1; sed -i s/^eighteen$/XVIII/ list'
  step() { guard-ebpf changes --steps --json | jq -r "select(.by[0] | contains(\"$1\")).id" | tail -n 1; }
  exits 2 as_dev guard-ebpf undo --yes --step "$(step /eighteen/)"; has "$said" "$PROJECT/list"
  as_dev guard-ebpf undo --yes --step "$(step /two/)"
  same "$(seq 20 | sed s/^18$/XVIII/)" "$(<list)"
}
