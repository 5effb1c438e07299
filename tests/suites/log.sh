# guests: 6.12
# What a real session leaves in the log. With --thorough the storm has 20,000 execs.
UNSHARED=none

# records JQ [FLAGS…]: applies a jq filter to the array of matching records.
records() { guard-ebpf log --json "${@:2}" | jq -rsc "$1"; }

thorough_test_parallel_execs_give_exactly_one_record_each() {
  local each=40; [[ -z $THOROUGH ]] || each=2500
  # Half of the workers start a program that is judged, and half one that the kernel reports by itself.
  guarded "for worker in 1 2 3 4; do
      seq $each | xargs -I{} true storm-t\$worker-{} &
      seq $each | xargs -I{} rm -f storm-r\$worker-{} &
    done; wait; exit 3" || true
  same '[3]' "$(records 'map(.exit_status)' --kind end)"
  local storm='map(select(.argv[0] != "xargs"))' filter=(--kind exec --grep storm-.[0-9]-)
  same "[$((each * 8)),$((each * 8)),[0]]" \
    "$(records "$storm | [length, (map(.argv[-1]) | unique | length), (map(.exit_status) | unique)]" "${filter[@]}")"
  same "[$each]" "$(records "$storm | group_by(.parent) | map(length) | unique" "${filter[@]}")"
  same 0 "$(records length --kind gap)"
  exits 0 guard-ebpf log verify
  echo "note: $((each * 8)) execs, each with one record"
}

# The kernel sends short arguments with the paths, and long ones in pieces of 8,192 bytes.
test_an_unwatched_program_is_recorded_whole_and_a_cut_path_is_a_gap() {
  attach
  local lengths='0 8185 8186 8187 16378 16379 40000' name; name=$(printf 'd%.0s' {1..250})
  agent "for turn in 1 2 3; do env true; sleep 0.2; done
    for length in $lengths; do env true \"\$(printf %\${length}s)\"; done
    for level in {1..70}; do mkdir $name; cd $name; done; : >deep; env true end"
  logged '.argv == ["true", "end"]'
  same "$lengths 3" "$(records 'map(.argv[1] // empty | length) | join(" ")' --kind exec --grep '^true')"
  has "$(records 'map(.description)' --kind gap)" 'too long to record whole'
}

# The kernel wakes a sleeping controller once. That is in vain if another thread takes the record first.
test_records_are_logged_after_a_wake_up_in_vain() {
  attach
  mkfifo -m 666 /run/test/go
  agent 'echo >/run/test/go; read </run/test/go; : >unannounced' & local shell=$!
  read </run/test/go
  local asleep=6
  eventually probe clear CELLS $asleep
  echo >/run/test/go; wait $shell
  logged '.kind == "create"' --path unannounced
}

test_an_exec_is_recorded_whole_and_without_its_secrets() {
  local long; long=$(printf 'x%.0s' {1..70000})
  exits 0 guarded "cd src; export TOKEN=environment-secret
    for program in true true 'rm -f --'; do env \$program $long \$'\\e[2J\\xff' https://me:hunter2hunter2@example.com; done
    sh -c 'exit 7'; sh -c 'kill -9 \$\$'; true"
  same "[3,[70000],[\"1b5b324aff\"],[\"$PROJECT/src\"],[4242]]" "$(records 'map(select(.executable | test("/(true|rm)$")))
    | [length] + ([map(.argv[-3] | length), map(.argv_hex[-2]), map(.cwd), map(.uid)] | map(unique))' --kind exec)"
  same '[[7,null,true],[137,9,true]]' "$(records 'map([.exit_status, .signal, .duration_ns > 0])' --kind exec --grep '^sh -c')"
  lacks "$(guard-ebpf log --full)" $'\e'
  exits 1 grep -rl -e hunter2hunter2 -e environment-secret /var/lib/guard-ebpf
}

test_a_delete_leads_back_through_forks_and_a_reused_pid() {
  printf 'tidy:\n\t(true; (rm src/f1.txt; true); true)\n' >/tmp/case.mk
  attach
  in_session() { echo 0 >$CGROUPS/$CGROUP/cgroup.procs; exec setpriv --reuid dev --regid dev --clear-groups "$@"; }
  in_session true earlier &
  local pid=$!; wait $pid
  # Any new thread on the machine can take the pid first.
  make_with_that_pid() {
    echo $((pid - 1)) >/proc/sys/kernel/ns_last_pid
    ( ((BASHPID == pid)) && in_session make -sf /tmp/case.mk ) &
    wait $! || { in_session true earlier & pid=$!; wait $pid; false; }
  }
  eventually make_with_that_pid
  logged '.kind == "delete"'
  same '["rm","/bin/sh","make","setpriv"]' "$(records '.[0].chain | map(.argv[0])' --path src/f1.txt)"
  same make "$(records '.[0].chain[-1].argv[6]' --path src/f1.txt)"
  has "$(as_dev guard-ebpf log --path src/f1.txt)" 'make -sf /tmp/case.mk'
}

test_project_changes_are_listed_and_churn_is_counted() {
  guarded 'echo 1 >>README.md; echo 2 >>README.md; mv src/f1.txt src/one.txt; rm src/f2.txt; rm -r node_modules/lib' 2>/dev/null
  same "write README.md,rename src/f1.txt,delete src/f2.txt" \
    "$(records "map(\"\(.kind) \(.path | ltrimstr(\"$PROJECT/\"))\") | join(\",\")" --kind write,rename,delete,rmdir)"
  same 61 "$(records 'map(.count) | add' --kind churn)"
}

test_refusals_and_answers_outlive_a_killed_controller() {
  attach --background --ask-timeout 600
  agent 'rm -r drafts' &
  as_dev guard-ebpf approve "$(question)"; wait $!
  exits '!0' agent 'rm -r ~/Documents'
  exits '!0' agent ': >~/.bashrc'
  logged '.path == "/home/dev/.bashrc"'
  kill -9 "$(controller)"
  same '[["once",4242]]' "$(records 'map([.answer, .by])' --kind answer)"
  same '["/home/dev/Documents","/home/dev/.bashrc"]' "$(records 'map(.path // .argv[-1])' --refused)"
  serve
  logged '.kind == "gap"'
  exits 0 guard-ebpf log verify
}

test_only_the_person_and_root_read_the_log() {
  attach --background
  agent '/bin/echo private-words'
  logged '.argv[1] == "private-words"'
  has "$(as_dev guard-ebpf log)" private-words
  local database=/var/lib/guard-ebpf/users/4242/log/log.db
  exits '!0' agent 'guard-ebpf log'
  exits '!0' agent "head -c1 $database"
  exits '!0' as_dev truncate -s0 $database
  exits '!0' setpriv --reuid 4343 --regid 4343 --clear-groups head -c1 $database
}
