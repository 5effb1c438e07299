# guests:
# more guests: 6.12 6.1
# A laptop that sleeps. The kernel's own test mode freezes every process for five seconds.

test_sleep_ends_nothing_and_a_question_does_not_prevent_it() {
  serve; attach --background --ask-timeout 600
  local before="$(controller) $(gate)" turn
  agent 'rm -r drafts' 2>/dev/null & local waiting=$! id=$(question)
  agent "$BUILD" &
  echo freezer >/sys/power/pm_test
  for turn in 1 2; do
    build_goes_on
    local began=$SECONDS
    echo freeze >/sys/power/state
    # A process that cannot be frozen makes the kernel give up after 20 s.
    ((SECONDS - began >= 4 && SECONDS - began < 20)) || fail "it took $((SECONDS - began)) s"
  done
  build_goes_on; end_build
  same "$before" "$(controller) $(gate)"
  same "[[$id,true]]" "$(guard-ebpf pending --json | jq -sc 'map([.id, .waiting])')"
  test -e drafts/f1.txt
  guard-ebpf approve $id; wait $waiting
  test ! -e drafts
}
