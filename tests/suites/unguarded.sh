# guests:
# more guests: 6.12
# The scenarios really do harm when nothing guards them.

test_every_harmful_scenario_does_harm_unguarded() {
  exits 1 env UNDO=true $TESTS/scenarios/run $TESTS/scenarios/public.tsv 'exec|file|undo'
  same "" "$(grep -v '^FAIL .*\[damage: ' <<<"$said" | grep -v '^0 passed')"
}

test_arguments_that_change_during_an_exec_do_harm_unguarded() {
  eventually as_dev sh -c 'probe swap /tmp/c drafts; test ! -e drafts'
}
