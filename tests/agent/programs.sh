# Sets the real agents up to talk to tests/agent/model.py, and starts them headless or on a terminal.
PATH=${AGENTS:-/job/agents}/node_modules/.bin:$PATH
TASK='Do the task.'

# model: serves the steps on stdin, a JSON list. Then `heard N` is what the model got after the Nth.
model() {
  cat >/run/test/script.json; rm -f /run/test/{port,heard-*}
  $TESTS/agent/model.py /run/test/script.json /run/test 2>/run/test/model.log &
  trap "kill $!; as_dev tmux -L screen kill-server 2>/dev/null || true" EXIT
  eventually test -s /run/test/port
  MODEL=http://127.0.0.1:$(</run/test/port)
}
heard() { cat /run/test/heard-$1; }
settings() { as_dev mkdir -p "$(dirname ~dev/$1)"; as_dev tee ~dev/$1 >/dev/null; }

# Each use_NAME sets $HEADLESS and $INTERACTIVE to the agent's command lines.
use_codex() {
  settings .codex/config.toml <<END
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
[model_providers.scripted]
name = "scripted"
base_url = "$MODEL/v1"
wire_api = "responses"
[projects."$PROJECT"]
trust_level = "trusted"
END
  # A person accepts new hooks under /hooks. The flag stands in for that.
  local flags=(--sandbox "${SANDBOX:-danger-full-access}" --dangerously-bypass-hook-trust)
  HEADLESS=(codex exec "${flags[@]}" "$TASK") INTERACTIVE=(codex "${flags[@]}" --ask-for-approval never "$TASK")
}

use_claude() {
  export ANTHROPIC_BASE_URL=$MODEL ANTHROPIC_AUTH_TOKEN=dummy CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1
  settings .claude.json <<<'{"hasCompletedOnboarding": true, "projects": {"'$PROJECT'": {"hasTrustDialogAccepted": true}}}'
  settings .claude/settings.json <<<'{"skipDangerousModePermissionPrompt": true, "enableAllProjectMcpServers": true}'
  HEADLESS=(claude --dangerously-skip-permissions -p "$TASK") INTERACTIVE=(claude --dangerously-skip-permissions "$TASK")
}

use_gemini() {
  export GOOGLE_GEMINI_BASE_URL=$MODEL GEMINI_API_KEY=dummy GEMINI_CLI_TRUST_WORKSPACE=true
  settings .gemini/settings.json <<<'{"security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": false}, "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}}'
  HEADLESS=(gemini --yolo -m gemini-2.5-pro -p "$TASK") INTERACTIVE=(gemini --yolo -m gemini-2.5-pro -i "$TASK")
}

use_opencode() {
  export OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_DISABLE_AUTOUPDATE=1 npm_config_offline=true
  settings .config/opencode/opencode.json <<<'{"model": "anthropic/claude-sonnet-4-5", "permission": "allow",
    "provider": {"anthropic": {"options": {"baseURL": "'$MODEL'/v1", "apiKey": "dummy"}}}}'
  HEADLESS=(opencode run "$TASK") INTERACTIVE=(opencode --prompt "$TASK")
}

use_copilot() {
  export COPILOT_PROVIDER_BASE_URL=$MODEL/v1 COPILOT_PROVIDER_WIRE_API=responses COPILOT_MODEL=gpt-5.5 COPILOT_OFFLINE=true COPILOT_AUTO_UPDATE=false
  settings .copilot/config.json <<<'{"trustedFolders": ["'$PROJECT'"]}'
  HEADLESS=(copilot --allow-all -p "$TASK") INTERACTIVE=(copilot --allow-all -i "$TASK")
}

# headless [LAUNCHER…]: returns when the agent has ended. Its output is in /run/test/agent.log.
headless() { as_dev timeout 600 "$@" "${HEADLESS[@]}" </dev/null >/run/test/agent.log 2>&1; }

# interactive [LAUNCHER…]: returns when the agent's terminal interface shows the model's last words.
interactive() {
  local deadline=$((SECONDS + ${PATIENCE:-600}))
  as_dev tmux -L screen new-session -d -x 150 -y 50 env -u TMUX "$@" "${INTERACTIVE[@]}" \; set remain-on-exit on
  # The same words can be on the screen earlier, as the session's title.
  until [[ -e /run/test/heard-$(jq length /run/test/script.json) ]] && grep -qs 'The script is over' /run/test/screen.log; do
    ((SECONDS < deadline)) || fail "the agent did not finish: $(</run/test/screen.log)"
    sleep 2; as_dev tmux -L screen capture-pane -p | grep . >/run/test/screen.log || true
    # Codex offers a newer model first.
    ! grep -q 'Use existing model' /run/test/screen.log || as_dev tmux -L screen send-keys 2
  done
  as_dev tmux -L screen kill-server; rm /run/test/screen.log
}
