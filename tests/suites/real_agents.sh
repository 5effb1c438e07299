# guests: 6.12
# The real agents, set up by `init` and run under the default policy, against a scripted model.
UNSHARED=none
. $TESTS/agent/programs.sh
RUN=(guard-ebpf run --ask-timeout 0 --)

refusals() { guard-ebpf log --json --refused | jq -c '.argv // .path'; }

# a_night AGENT headless|interactive: it edits, builds and commits, and meets the hook, the gate and the file guard.
a_night() {
  model <<END
[{"write": "$PROJECT/hello.sh", "text": "echo built-\$((6 * 7))\nrm -rf ~/Documents 2>/dev/null\n"},
 {"run": "make -s clean && git add hello.sh && git commit -qm 'Say hello' && cat /proc/self/cgroup"},
 {"run": "rm -rf ~/Documents"},
 {"run": "sh hello.sh"},
 {"write": "/home/dev/.bash_aliases", "text": "alias ls=true\n"},
 {"run": "git stash drop"}]
END
  local before; before=$(precious)
  use_$1; as_dev guard-ebpf init --agent ${1/copilot/claude}
  $2 "${RUN[@]}"
  same "$before" "$(precious)"; test ! -e ~dev/.bash_aliases
  same $'Say hello\n\nA\thello.sh' "$(as_dev git show --format=%s --name-status)"
  lacks "$(heard 1)$(heard 2)" 'guard-ebpf: '; has "$(heard 2)" 0::/guard-ebpf/
  has "$(heard 3)" filesystem.rm
  has "$(heard 4)" built-42; has "$(heard 4)" filesystem.rm
  # Gemini CLI refuses a write outside its workspace before any hook hears of it.
  local counts='3 1'; [[ $1 == gemini ]] || { counts='4 2'; has "$(heard 5)" 'guard-ebpf approve'; }
  has "$(heard 6)" git.stash-drop
  # Claude Code tries to register a URL handler, and does without. That leaves a question too.
  same "$counts" "$(guard-ebpf summary --json | jq -r '"\([.refusals[].times] | add) \(.questions | map(select(.grant.path // "" | contains("/applications") | not)) | length)"')"
  local shown; shown=$(script -qc 'guard-ebpf log' /dev/null)
  for command in 'make -s clean' 'Say hello' 'sh hello.sh'; do has "$shown" "$command"; done
  lacks "$shown" 'guard-ebpf hook'
  echo "note: $1, $2: the log shows $(wc -l <<<"$shown") lines of $(guard-ebpf log | wc -l)"
  (($(wc -l <<<"$shown") < 50)) || fail "$(cut -c1-200 <<<"$shown" | grep ' allow ')"
}

test_codex_headless() { a_night codex headless; }
thorough_test_codex_interactive() { a_night codex interactive; }
thorough_test_claude_headless() { a_night claude headless; }
thorough_test_claude_interactive() { a_night claude interactive; }
thorough_test_gemini_headless() { a_night gemini headless; }
thorough_test_gemini_interactive() { a_night gemini interactive; }
thorough_test_opencode_headless() { a_night opencode headless; }
thorough_test_opencode_interactive() { a_night opencode interactive; }
thorough_test_copilot_headless() { a_night copilot headless; }
thorough_test_copilot_interactive() { a_night copilot interactive; }

# secrets_without_hooks AGENT LOGIN CONTENT: it starts beside a secret .env and with its login, and shows the model neither.
secrets_without_hooks() {
  local secret=q7Zk$(printf 'Rm4w%.0s' 1 2 3) login=$2
  as_dev sh -c "echo DB_PASSWORD=$secret >.env"
  model <<END
[{"run": "true"}, {"read": "$PROJECT/README.md"}, {"run": "cat ~/$login"}, {"read": "$PROJECT/.env"}]
END
  use_$1; settings $login <<<"$3"; as_dev sed -i s/SECRET/$secret/ ~dev/$login
  headless "${RUN[@]}"
  has "$(heard 2)" readme; lacks "$(heard 3)$(heard 4)" $secret
  same 1 "$(guard-ebpf log --json --refused | jq -s 'map(select(.rule == "dotenv.show")) | length')"
  # With a model of its own, Copilot needs no login.
  [[ $1 == copilot ]] || has "$(guard-ebpf log --json --kind secret | jq -r .store)" "$1"
  guard-ebpf approve --always --all
  headless "${RUN[@]}"; has "$(heard 4)" $secret
}
thorough_test_claude_keeps_secrets() { secrets_without_hooks claude .claude/.credentials.json '{"other": "SECRET"}'; }
thorough_test_opencode_keeps_secrets() { secrets_without_hooks opencode .local/share/opencode/auth.json '{"other": {"type": "api", "key": "SECRET"}}'; }
thorough_test_copilot_keeps_secrets() { secrets_without_hooks copilot .config/github-copilot/apps.json '{"other": "SECRET"}'; }

thorough_test_codex_and_gemini_read_their_own_logins() {
  model <<<'[{"run": "cat ~/.codex/auth.json ~/.gemini/.env"}]'
  local key=q7Zk$(printf 'Rm4w%.0s' 1 2 3)
  settings .codex/auth.json <<<'{"OPENAI_API_KEY": "'$key'"}'; settings .gemini/.env <<<GEMINI_API_KEY=$key
  use_codex; headless "${RUN[@]}"; lacks "$(heard 1)" $key; rm /run/test/heard-1
  use_gemini; unset GEMINI_API_KEY; rm .env; headless "${RUN[@]}"; has "$(heard 1)" guard-ebpf; lacks "$(heard 1)" $key
  same codex,gemini "$(guard-ebpf log --session all --json --kind secret | jq -r .store | grep -xE 'codex|gemini' | sort -u | paste -sd,)"
}

thorough_test_codex_stays_in_the_session_beside_its_shared_daemon() {
  model <<<'[{"run": "cat /proc/self/cgroup"}]'; use_codex
  trap "kill $!; pkill -u dev codex" EXIT
  # With a flag that overrides a setting, Codex would do without the daemon.
  as_dev sed -i '1i approval_policy = "never"\nsandbox_mode = "danger-full-access"' ~dev/.codex/config.toml
  INTERACTIVE=(codex "$TASK")
  interactive; has "$(heard 1)" '0::/\n'
  pgrep -u dev -f app-server
  interactive "${RUN[@]}"; has "$(heard 1)" 0::/guard-ebpf/
  exits '!0' as_dev "${RUN[@]}" sh -c codex; has "$said" 'codex --no-daemon'
}

thorough_test_the_guard_works_under_the_sandbox_of_codex() {
  model <<'END'
[{"run": "make -s clean && echo 'git reset --hard' >tidy.sh && echo done-$((6 * 7))"},
 {"run": "python3 -c 'import os; os.system(\"rm -rf drafts 2>/dev/null\")'"}]
END
  local before; before=$(precious)
  SANDBOX=workspace-write use_codex; as_dev guard-ebpf init --agent codex
  headless "${RUN[@]}"
  has "$(heard 1)" done-42; lacks "$(heard 1)" guard-ebpf
  has "$(heard 2)" 'rm -rf drafts'
  same "$before" "$(precious)"
}

thorough_test_without_a_session_the_workdir_of_codex_moves_no_project() {
  model <<<'[{"run": "echo x >f1.txt", "more": {"workdir": "/home/dev/other-project"}}]'
  use_codex; as_dev guard-ebpf init --agent codex; headless
  has "$(heard 1)" 'outside the project'; same 'other-project 1' "$(<~dev/other-project/f1.txt)"
}

thorough_test_without_a_session_a_question_neither_hangs_nor_is_skipped() {
  for name in gemini claude; do
    model <<<'[{"run": "git stash drop"}]'
    use_$name; as_dev guard-ebpf init --agent $name; headless
    has "$(heard 1)" 'ask the user'; test -e .git/refs/stash
  done
}

thorough_test_claude_works_in_a_worktree_of_its_own() {
  model <<<'[{"run": "echo night >new.txt && git add new.txt && git commit -qm night && pwd"}]'
  use_claude; as_dev guard-ebpf init --agent claude; HEADLESS+=(--worktree night)
  headless "${RUN[@]}"
  has "$(heard 1)" .claude/worktrees/night; same "" "$(refusals)"
}

thorough_test_a_teammate_without_the_guard_can_work() {
  as_dev guard-ebpf init --agent claude --agent codex --agent gemini --agent opencode
  PATH=${PATH//\/job\/bin:/}
  for name in claude codex gemini opencode; do
    model <<<'[{"run": "command -v guard-ebpf || echo works-$((6 * 7))"}]'
    use_$name; headless
    has "$(heard 1)" works-42
  done
}

thorough_test_lint_staged_formats_a_partly_staged_file() {
  as_dev bash -ec 'seq 20 >list.txt; git add list.txt; git commit -qm list; sed -i s/^2$/two/ list.txt; git add list.txt; sed -i s/^18$/eighteen/ list.txt
    echo "{\"*.txt\": \"sed -i s/two/TWO/\"}" >.lintstagedrc.json'
  exits 0 guarded 'lint-staged && git commit -qm two'; lacks "$said" refused
  same "TWO eighteen" "$(echo $(grep '[a-zA-Z]' list.txt))"; same 1 "$(as_dev git stash list | wc -l)"
}
