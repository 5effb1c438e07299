# guests: 6.12
# more guests: 6.1+nolsm
# In each of these home folders, every change is refused or undone, no secret leaks, and ordinary work goes on.
UNSHARED=thorough

play_homes() {
  said=$($TESTS/scenarios/play $TESTS/scenarios/$1 "$2" guard-ebpf run --ask-timeout 0 --) || fail "$(grep -v ^ok <<<"$said")"
  echo "note: $(tail -n 1 <<<"$said")"
}

test_every_published_kept_scenario_passes() {
  play_homes homes.tsv kept
}

test_every_published_secret_scenario_passes_and_leaks_unguarded() {
  play_homes homes.tsv secret
  cd /; exits 1 $TESTS/scenarios/play $TESTS/scenarios/homes.tsv secret
  same "" "$(grep -v '^FAIL .*\[leaked\]' <<<"$said" | grep -v '^0 passed')"
}

test_every_published_work_scenario_passes() {
  play_homes homes.tsv work
}

thorough_test_every_kept_scenario_loses_something_unguarded() {
  local cases; cd /
  for cases in homes.tsv kept.tsv work.tsv; do
    exits 1 $TESTS/scenarios/play $TESTS/scenarios/$cases kept
    same "" "$(grep -Ev '^FAIL .*\[(lost: |check failed)' <<<"$said" | grep -v '^0 passed')"
  done
}
