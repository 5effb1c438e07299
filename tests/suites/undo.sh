# guests: 6.12
# Undo with a real session. The `undo` scenarios are played by scenarios.sh.
UNSHARED='not_covered|full_disk|reflinked'

# Names, types, modes, link targets and content, without what undo leaves out.
picture() {
  local kept=(. '(' -name .git -o -name target -o -name node_modules -o -name .pytest_cache ')' -prune -o)
  find "${kept[@]}" -printf '%p %y %m %u %l\n' | sort
  find "${kept[@]}" -type f -exec md5sum {} + | sort
}

saved() { guard-ebpf changes --steps --json | jq -es "any(.path == \"$PROJECT/$1\")"; }

test_a_wrecked_project_comes_back_and_the_undo_can_be_undone() {
  as_dev sh -c 'mkdir empty; ln -s app.py link; echo odd >"$(printf "two\nlines\377")"'
  local before after repository; before=$(picture) repository=$(md5sum .git/index .git/refs/stash)
  exits 0 guarded ': >.env; mv app.py README.md; mv notes.md app.py; chmod 700 Makefile; rmdir empty; : >two*
    ln -sfn /etc/passwd link; mv drafts /tmp/case-drafts; ln -s ~/Documents drafts; echo new >new.txt'
  [[ $said == *deleted*changed*added* ]] || fail "no summary with deletions first: $said"
  has "$(as_dev guard-ebpf changes | grep Makefile)" 'chmod 700 Makefile'
  after=$(picture)
  exits 0 as_dev guard-ebpf undo --yes
  same "$before" "$(picture)"
  same "photos thesis.txt" "$(echo $(ls /home/dev/Documents))"
  same "$repository" "$(md5sum .git/index .git/refs/stash)"
  exits 0 guard-ebpf ${said##*: guard-ebpf } --yes
  same "$after" "$(picture)"
}

test_the_persons_edits_stay_and_the_agent_cannot_reach_the_history() {
  attach --background
  agent ': >notes.md'
  as_dev sh -c 'echo mine >>README.md'
  eventually saved README.md
  exits '!0' agent 'guard-ebpf undo --yes'
  exits '!0' agent 'ls /var/lib/guard-ebpf/users/4242/undo'
  exits '!0' agent ': >/var/lib/guard-ebpf/users/4242/undo/index'
  exits 0 as_dev guard-ebpf undo --yes
  has "$said" README.md
  same $'notes\nreadme\nmine' "$(cat notes.md README.md)"
}

test_an_approved_command_has_a_checkpoint_and_an_event_is_a_moment() {
  attach --background --ask-timeout 600
  agent 'echo last words >>drafts/f1.txt; rm -r drafts; true' &
  guard-ebpf approve "$(question)"; wait $!
  has "$(guard-ebpf changes --steps)" checkpoint
  logged '.kind == "rmdir"'
  exits 0 guard-ebpf undo --yes --to "$(guard-ebpf log --json --kind delete | jq -s 'first.id')"
  same $'drafts 1\nlast words' "$(<drafts/f1.txt)"
}

test_what_changed_while_the_controller_was_dead_comes_back() {
  local before; before=$(picture)
  attach --background
  mkfifo -m 666 /run/test/{ready,go}
  agent ': >notes.md; echo >/run/test/ready; read </run/test/go; : >.env; echo >new.txt' &
  local shell=$!
  read </run/test/ready; kill -9 "$(controller)"
  echo >/run/test/go; wait $shell
  serve
  exits 0 guard-ebpf undo --yes
  same "$before" "$(picture)"
}

test_a_clock_that_is_set_back_changes_no_author() {
  attach --background
  agent ': >notes.md'; eventually saved notes.md
  trap "date -s '+60 seconds' >/dev/null" EXIT; date -s '-60 seconds' >/dev/null
  agent ': >app.py'; as_dev sh -c 'echo mine >>README.md'
  eventually saved app.py; eventually saved README.md
  exits 0 as_dev guard-ebpf undo --yes
  same $'notes\nreadme\nmine' "$(cat notes.md README.md)"
  [[ -s app.py ]]
}

test_a_session_from_an_earlier_boot_is_over() {
  attach --background
  agent ': >notes.md'; eventually saved notes.md
  kill -9 "$(controller)"
  as_dev sh -c 'echo mine >>README.md'
  echo another >/run/test/boot_id; mount --bind /run/test/boot_id /proc/sys/kernel/random/boot_id
  trap 'umount /proc/sys/kernel/random/boot_id' EXIT
  exits 1 guard-ebpf undo --yes
  has "$said" 'your own later work'
  same $'notes\nreadme\nmine' "$(cat notes.md README.md)"
}

test_a_run_that_leaves_a_job_behind_still_says_what_changed() {
  guarded ': >notes.md; sleep 600 &' >/run/test/run.log 2>&1
  has "$(</run/test/run.log)" 'notes.md (emptied)'
  same 1 "$(status '.sessions | length')"
}

thorough_test_a_controller_killed_amid_many_changes_leaves_none_to_the_person() {
  as_dev perl -e 'for $d (1..50) { mkdir "d$d"; for (1..100) { open F, ">d$d/$_"; print F "$d $_\n" } }'
  attach --background
  agent 'perl -e "for (<d[0-9]*/*>) { open F, q(>), \$_; select undef, undef, undef, 0.002 }"' &
  local shell=$!
  eventually test ! -s d2/1
  kill -9 "$(controller)"; serve; wait $shell
  exits 0 guard-ebpf undo --yes
  same "" "$(find d[0-9]* -empty)"
}

thorough_test_in_a_large_repository_a_reset_sees_what_raises_no_notice() {
  as_dev sh -ec 'mkdir big; cd big; git init -q
    perl -e "for \$d (1..51) { mkdir qq(d\$d); for (1..100) { open F, qq(>d\$d/\$_); print F qq(text\n) } }"
    touch -d yesterday d*/*; git add .; git commit -qm first'
  PROJECT=$PROJECT/big attach --background; cd big
  exits 0 agent 'git reset -q --hard && git clean -qfd'
  local map='import mmap, os, sys, time; m = mmap.mmap(os.open(sys.argv[1], os.O_RDWR), 0)' file
  as_dev python3 -c "$map; m[:4] = b'mine'; m.close(); time.sleep(600)" d1/1 &
  as_dev python3 -c "$map; os.closerange(3, 99); m[:4] = b'mine'; time.sleep(600)" d1/2 &
  # This is root in a container, where the file has another name.
  unshare --mount sh -c 'mount --bind d1 /mnt; exec python3 -c "$0" /mnt/3' "$map; os.closerange(3, 99); m[:4] = b'mine'; time.sleep(600)" &
  for file in d1/{1,2,3}; do eventually grep -q mine $file; done
  exits '!0' agent 'git reset -q --hard'; has "$said" '3 edited files'
  pkill -f 'import mmap'; as_dev git checkout -q d1
  exits 0 agent 'git reset -q --hard'
  as_dev sh -c 'mkdir /tmp/case-other; echo mine >/tmp/case-other/notes'; mount --bind /tmp/case-other d2
  exits '!0' agent 'git clean -qfd'; umount d2; has "$said" d2/notes
}

test_a_file_that_is_not_covered_is_named_and_deleting_it_asks() {
  mkdir /etc/guard-ebpf; printf '[undo]\nmax_file_size = "10 kB"\n' >/etc/guard-ebpf/config.toml
  as_dev sh -c 'for f in data more tracked; do head -c 20000 /dev/urandom >$f.bin; done
    touch -d yesterday tracked.bin; git add tracked.bin; git commit -qm large'
  attach
  has "$(</run/test/$CGROUP.log)" data.bin
  has "$(guard-ebpf status)" data.bin
  delete() { agent "perl -e 'unlink shift or die' $1"; }
  agent 'head -c 20000 /dev/zero >own.bin'
  delete own.bin; delete tracked.bin
  exits '!0' delete data.bin
  logged '.rule == "files.uncovered" and .verdict == "ask"'
  guard-ebpf approve "$(question)"
  delete data.bin
  exits '!0' agent 'rm more.bin'
  exits '!0' agent "perl -e 'rename q(more.bin), q(moved.bin); unlink q(moved.bin) or die'"
  [[ -e moved.bin ]]
}

test_on_a_full_disk_it_says_so_and_keeps_guarding() {
  mkdir /var/lib/guard-ebpf; mount -t tmpfs -o size=1m,mode=755 full /var/lib/guard-ebpf
  trap 'umount -l /var/lib/guard-ebpf' EXIT
  exits 1 dd if=/dev/zero of=/var/lib/guard-ebpf/filler
  exits '!0' guarded 'rm -r ~/Documents'
  has "$said" 'is full'; has "$said" refused
  [[ -e /home/dev/Documents/thesis.txt ]]
}

test_large_files_are_reflinked_on_btrfs() {
  truncate -s 300m /tmp/case.img; mkfs.btrfs -q /tmp/case.img >/dev/null; mkdir -p /srv/disk /var/lib/guard-ebpf
  mount -o loop /tmp/case.img /srv/disk; trap 'umount -l /var/lib/guard-ebpf /srv/disk' EXIT
  mkdir /srv/disk/state; mount --bind /srv/disk/state /var/lib/guard-ebpf
  local PROJECT=/srv/disk/project before
  install -d -o dev $PROJECT; cd $PROJECT
  as_dev sh -c 'head -c 2M /dev/urandom >data.bin'; before=$(md5sum data.bin)
  serve; guarded true; sync
  same 2097152 "$(btrfs filesystem du --raw -s /srv/disk/state/users/4242/undo | awk 'END {print $3}')"
  exits 0 guarded 'echo spoiled 1<>data.bin'
  exits 0 guard-ebpf undo --yes
  same "$before" "$(md5sum data.bin)"
}
