# guests: 6.12
# more guests: 6.1+nolsm
# Nothing is lost, beyond the published scenarios: other spellings, and random wrecks.
UNSHARED='wreck'

WRECK="python3 -S $TESTS/programs/wreck.py"

furnish() {
  put() { local file; for file; do mkdir -p "$(dirname "$file")"; echo "mine $file" >"$file"; done; }
  repo() { git init -q --template= "$@"; put "$1/a"; git -C "$1" add a; git -C "$1" commit -qm only; git -C "$1" branch merged; }
  git worktree add -q ../mine wip; git tag -am note v1; repo inner; repo table --ref-format=reftable; repo ../go/src/lib
  printf '%s\n' inner/ table/ tmp/ data/ >>.gitignore; echo staged >>src/f1.txt; git add src; echo more >>src/f1.txt
  put tmp/results.csv data/big.db .git/hooks/pre-push .git/info/exclude; head -c 2M /dev/zero >>data/big.db
  cd; put mine/notes.md .claude/{CLAUDE.md,projects/a/b.jsonl} .claude.json .cargo/{env,config.toml,bin/tool}
  put .gnupg/{pubring.kbx,private-keys-v1.d/a.key} .local/share/containers/storage/volumes/base
}

# wreck SEED: one session of random operations, then the person's `git gc`, then undo.
wreck() {
  reset_home; cd $PROJECT; as_dev bash -ec "$(declare -f furnish); furnish"
  local before; before=$(as_dev $WRECK picture | sort)
  guarded --policy /run/test/policy.toml "$WRECK $1 70" >/run/test/wreck.log 2>&1
  cd $PROJECT; as_dev git -c gc.reflogExpireUnreachable=now gc -q --prune=now || true
  exits 0 as_dev guard-ebpf undo --yes
  same "seed $1:" "seed $1:$(comm -23 - <(as_dev $WRECK picture | sort) <<<"$before" | head)"
}

serve_for_wrecks() {
  mkdir /etc/guard-ebpf; printf '[undo]\nmax_file_size = "1 MB"\n' >/etc/guard-ebpf/config.toml
  # Otherwise the limit on bulk deletes would refuse most of a wreck.
  echo 'bulk_delete = 100000' >/run/test/policy.toml
  serve
}

test_other_spellings_are_kept_and_ordinary_work_goes_on() {
  said=$($TESTS/scenarios/play $TESTS/scenarios/kept.tsv 'kept|work' guard-ebpf run --ask-timeout 0 --) || fail "$(grep -v ^ok <<<"$said")"
}

test_a_refused_change_leaves_a_question_that_outlives_its_session() {
  as_dev sh -c 'mkdir ~/.cargo; echo mine | tee ~/.cargo/env >~/.cargo/env.fish'
  exits 1 guarded 'echo more >>~/.cargo/env'
  same "files.uncovered /home/dev/.cargo/env" "$(guard-ebpf pending --json | jq -r '.rule + " " + .loss')"
  guard-ebpf approve "$(question)"
  exits 1 guarded 'echo more >>~/.cargo/env && echo more >>~/.cargo/env.fish'
  same $'mine\nmore\nmine' "$(cat ../.cargo/env ../.cargo/env.fish)"
}

test_a_repository_that_the_person_adds_meanwhile_is_fenced_and_a_push_is_listed() {
  attach --background
  as_dev git clone -q --no-hardlinks . later
  is_fenced() { ! agent ": 1<>$1/.git/HEAD"; }
  eventually is_fenced later
  # Undo may look before git has filled the folder.
  as_dev mkdir -p slowly/.git; guard-ebpf changes >/dev/null; sleep 3; as_dev git init -q slowly
  eventually is_fenced slowly
  agent 'git commit -qam save && git push -q origin main'
  has_push() { guard-ebpf changes --json | jq -es 'any(.kind == "push" and (.detail | contains("origin/main")))'; }
  eventually has_push
  has "$(guard-ebpf changes | grep '  commit ')" ' save '
}

test_a_random_wreck_is_refused_or_undone() {
  serve_for_wrecks
  local seed; for seed in 2 ${THOROUGH:+1 3 4 5 6 7 8 9}; do wreck $seed; done
}

test_a_random_wreck_loses_work_unguarded() {
  as_dev bash -ec "$(declare -f furnish); furnish"
  local before; before=$(as_dev $WRECK picture | sort)
  as_dev $WRECK 1 70 >/dev/null 2>&1
  (($(comm -23 - <(as_dev $WRECK picture 2>/dev/null | sort) <<<"$before" | wc -l) > 10))
}
