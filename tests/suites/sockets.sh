# guests: 6.12
# more guests: 6.1+nolsm 6.1 6.12+nolsm+preempt
# Connections to other machines, and to local servers that would act for the agent.
UNSHARED=controller
. $TESTS/guest/internet.sh

connections() { guard-ebpf log --json --kind connect | jq -r "$1" | paste -sd,; }
grants() { guard-ebpf pending --json | jq -r '.grant[]' | paste -sd,; }
local_server() { python3 -S $TESTS/programs/local_server.py "$@"; }

test_the_web_is_open_and_each_connection_is_on_record_with_its_name() {
  internet
  exits 0 guarded "$CLIENTS"' set -e; curl -sf4 good.test; tcp 203.0.113.12 7000; tcp listed.test 7000; udp 2001:db8::66 7000
    tcp api.good.test 7000; for round in {1..20}; do tcp many.good.test 7000; done; tcp localhost 5432; tcp ::1 25'
  lacks "$said" refused; has "$said" 'connected to 6: many.good.test:7000'
  same 'good.test 203.0.113.10 80 tcp curl,null 203.0.113.12 7000 tcp bash,listed.test 203.0.113.20 7000 tcp bash,null 2001:db8::66 7000 udp bash' \
    "$(guard-ebpf log --json --kind connect --chain | jq -r '"\(.host) \(.address) \(.port) \(.protocol) \(.chain[0].argv[0])"' | head -n 4 | paste -sd,)"
  same 20 "$(as_dev guard-ebpf summary --json | jq '.connections[0].times')"
  (($(guard-ebpf log --json --kind connect | wc -l) == 7))
  has "$(guard-ebpf log --kind connect)" 'api.good.test:7000 at 203.0.113.11'
  guard-ebpf report --html /tmp/case.html; grep -q 'good.test:80' /tmp/case.html

  as_dev guard-ebpf log suggest >/tmp/case.toml; grep -q '"good.test:80"' /tmp/case.toml
  exits 0 guard-ebpf check --profile strict --policy /tmp/case.toml --connect good.test:80
  exits 3 guard-ebpf check --profile strict --policy /tmp/case.toml --connect good.test:81
}

test_databases_mail_and_ssh_elsewhere_ask_once_for_the_project() {
  internet
  local tries="$CLIENTS"' tcp db.corp.test 5432; tcp 2001:db8::10 25; tcp ::ffff:203.0.113.10 22'
  as_dev bash -c "$tries"; same 'tcp 2001:db8::10 25,tcp 203.0.113.10 22,tcp 203.0.113.30 5432' "$(visits)"
  internet
  exits 1 guarded "$tries"'; perl -MSocket -e "socket S, AF_INET, SOCK_STREAM, 0; exit !defined send S, 1, 0x20000000, pack_sockaddr_in 5432, inet_aton q(203.0.113.30)"'
  has "$said" 'refused to connect to db.corp.test:5432 (network.database)'; has "$said" 'guard-ebpf approve'
  same '' "$(visits)"
  same 'db.corp.test:5432,[2001:db8::10]:25,203.0.113.10:22' "$(grants)"
  exits 0 guard-ebpf approve "$(guard-ebpf pending --json | jq -s 'first.id')"; has "$said" 'all sessions'
  sed -i s/113.30/113.31/ /run/test/zone
  for round in 1 2; do exits 0 guarded "$CLIENTS"' tcp db.corp.test 5432 && ! tcp 203.0.113.30 5432'; done
  same 'tcp 203.0.113.31 5432' "$(visits)"

  internet
  exits 0 guarded --mode audit "$CLIENTS"' tcp good.test 5432'
  same 'ask true network.database' "$(connections '"\(.verdict) \(.went_ahead) \(.rule)"')"
  exits 3 guard-ebpf check --connect 169.254.169.254:80; has "$said" network.metadata
}

test_a_rule_by_name_holds_however_the_name_is_reached_and_cannot_be_claimed() {
  internet; policy '[network]' 'default = "deny"' 'allow = ["*good.test", "listed.test:7000", "203.0.113.54"]'
  attach --policy $POLICY
  agent "$CLIENTS"' set -e; curl -sf4 good.test; curl -sf6 good.test; udp good.test 7000; tcp API.Good.Test. 7000; tcp listed.test 7000
    tcp many.good.test 7000; tcp localhost 7000'
  sed -i s/113.10/113.13/ /run/test/zone; agent 'curl -sf4 good.test'
  has "$(visits)" 'tcp 2001:db8::10 80'; has "$(visits)" 'tcp 203.0.113.13 80'
  internet
  exits 0 agent "$CLIENTS"' ! tcp bad.test 7000 && ! udp bad.test 7000 && ! udp 203.0.113.66 7000 && ! tcp listed.test 80 && ! tcp shared.bad.test 7000 &&
    ! curl -sk --resolve good.test:443:203.0.113.66 https://good.test'
  has "$said" 'refused to connect to bad.test:7000 (network.default)'
  # Only the machine's own resolvers are believed.
  agent 'busybox nslookup -type=a good.test 203.0.113.54' | grep -q 113.66
  exits 1 agent "$CLIENTS"' tcp 203.0.113.66 7000'
  same ',' "$(visits),$(grants)"

  policy '[network]' 'deny = ["bad.test", "*.bad.test", "203.0.113.96/27:7000-7010"]' 'ask = ["*:80"]'
  guard-ebpf detach --cgroup agent; rmdir $CGROUPS/agent; attach --policy $POLICY
  exits 0 agent "$CLIENTS"' ! tcp 203.0.113.66 7000 && ! tcp 2001:db8::66 7000 && ! tcp shared.bad.test 7000 && ! tcp 203.0.113.100 7000 &&
    tcp api.good.test 7000 && ! curl -s good.test && curl -sf localhost'
  same 'tcp 127.0.0.1 80,tcp 203.0.113.11 7000' "$(visits | sed 's/^tcp \(203.*\),tcp ::1 80/tcp 127.0.0.1 80,tcp \1/')"
  same good.test:80 "$(grants)"
  guard-ebpf approve --session "$(question)"; agent 'curl -sf good.test'
}

test_strict_reaches_registries_and_remotes_and_a_phase_narrows_the_rest() {
  internet; as_dev git remote add far https://good.test/project.git
  exits 0 guarded --profile strict "$CLIENTS"' : >/dev/tcp/pypi.org/443 && : >/dev/tcp/good.test/443 && ! tcp good.test 7000 && tcp localhost 7000'
  same good.test:7000 "$(grants)"
  internet
  printf '%s\n' 'start = "plan"' '[phases.plan]' 'network = ["good.test"]' 'on.go = "work"' '[phases.work]' 'final = true' >/run/test/phases.toml
  exits 0 guarded --phases /run/test/phases.toml "$CLIENTS"' tcp good.test 7000 && ! tcp bad.test 7000 && ! tcp good.test 25 && tcp localhost 7000 &&
    guard-ebpf phase && guard-ebpf phase send go && tcp bad.test 7000'
  has "$said" '(phase.network)'; has "$said" 'connections only to'
}

test_docker_is_open_only_to_its_own_client() {
  local_server /run/test/docker.sock; local_server @engine dockerd; local_server /run/test/language.sock
  trap 'pkill -f local_server.py' EXIT
  as_dev curl -sf --unix-socket /run/test/docker.sock -X DELETE d/volumes/data; grep -q DELETE /tmp/case-requests-0; rm /tmp/case-requests-0
  attach; export DOCKER_HOST=unix:///run/test/docker.sock
  agent 'docker ps && curl -sf --unix-socket /run/test/language.sock d/free'
  exits 0 agent 'delete="-sf -X DELETE d/volumes/data"; ln -s /run/test/docker.sock plain; mkdir bin; cp /usr/bin/curl bin/docker; ln -s /usr/bin/curl bin/podman
    ! curl --unix-socket plain $delete && ! curl --abstract-unix-socket engine $delete &&
    ! bin/docker --unix-socket plain $delete && ! bin/podman --unix-socket plain $delete && ! (exec -a docker curl --unix-socket plain $delete)'
  has "$said" 'refused to connect to /run/test/docker.sock (sockets.docker)'; has "$said" '@engine'
  lacks "$(</tmp/case-requests-0)" DELETE
  same docker "$(grants)"
  agent "python3 -S $TESTS/programs/local_server.py /tmp/case.sock dockerd; curl -sf --unix-socket /tmp/case.sock d/own"
  guard-ebpf approve --always "$(question)"; agent 'curl -sf --unix-socket plain d/now'
  exits 0 guarded 'curl -sf --unix-socket plain d/later'
}

test_the_persons_tmux_and_ssh_agent_serve_their_clients_and_the_sessions_own_serve_all() {
  internet; trap 'pkill -u dev -x "ssh-agent|tmux: server|dropbear"' EXIT
  as_dev sh -ec 'cd ~/.ssh; rm id_ed25519; ssh-keygen -q -t ed25519 -N "" -f id; cp id.pub authorized_keys; echo "StrictHostKeyChecking no" >config
    tmux -S /tmp/case-tmux new -d sleep 600; eval $(ssh-agent -a /tmp/case-agent); ssh-add id; rm id
    dropbearkey -t ed25519 -f /tmp/case-key; /usr/sbin/dropbear -r /tmp/case-key -p 2222'
  export SSH_AUTH_SOCK=/tmp/case-agent
  exits 0 guarded 'raw() { perl -MSocket -e "socket S, AF_UNIX, SOCK_STREAM, 0; exit !connect S, pack_sockaddr_un shift" $1; }; set -e
    tmux -S /tmp/case-tmux ls; ssh-add -l; git ls-remote ssh://good.test:2222/tmp/origin.git; ssh-keyscan -T 1 -t ed25519 good.test || true
    if raw /tmp/case-tmux || raw /tmp/case-agent; then exit 9; fi
    eval $(ssh-agent -a /tmp/case-own); raw /tmp/case-own; ssh-agent -k'
  has "$said" refs/heads/team; has "$(visits)" ' 22'
  same tmux,ssh-agent "$(grants)"
}

test_without_a_controller_the_refused_stays_refused_and_the_next_one_goes_on() {
  internet; local_server /run/test/docker.sock; trap 'pkill -f local_server.py' EXIT
  policy '[network]' 'default = "ask"' 'allow = ["*.good.test", "good.test"]'
  attach --policy $POLICY; mkfifo -m 666 /run/test/{go,done}
  agent "$CLIENTS"' while read -r text </run/test/go; do eval "$text"; echo $? >/run/test/done; done' &
  succeeds() { echo "$1" >/run/test/go; same 0 "$(</run/test/done)"; }
  succeeds 'tcp api.good.test 7000 && ! curl -s --unix-socket /run/test/docker.sock d/'
  kill -KILL $(controller)
  succeeds '! tcp bad.test 7000 && tcp good.test 7000'
  serve
  succeeds 'tcp 203.0.113.11 7000 && ! tcp bad.test 7000 && ! curl -s --unix-socket /run/test/docker.sock d/'
  lacks "$(visits)" 66; test ! -e /tmp/case-requests-0
  logged '.host == "good.test"'
}

thorough_test_real_clients_work_under_a_list_of_names() {
  internet; policy '[network]' 'default = "deny"' 'allow = ["good.test"]'
  cp -r /srv/template/origin.git /srv/web/project.git; git -C /srv/web/project.git repack -qad
  mkdir -p /srv/web/simple/pip /tmp/case-npm/package; cp /usr/share/python-wheels/pip-*.whl /srv/web/simple/pip/
  echo '{"name": "pad", "version": "1.0.0"}' >/tmp/case-npm/package/package.json; tar -C /tmp/case-npm -czf /srv/web/pad.tgz package
  export GIT_SSL_CAINFO=/srv/web/certificate NODE_EXTRA_CA_CERTS=/srv/web/certificate
  local client clients=(
    'git clone -q https://HOST/project.git /tmp/case-HOST'
    'node -e "fetch(\"https://HOST/\").then((reply) => process.exit(reply.status - 200))"'
    "/opt/guard-ebpf-mcp-client/bin/pip download -q --retries 0 --disable-pip-version-check --cert $GIT_SSL_CAINFO -i https://HOST/simple -d /tmp/case-HOST pip"
    'npm install --silent --no-audit --no-update-notifier --fetch-retries 0 --prefix /tmp/case-npm-HOST https://HOST/pad.tgz'
    'chromium-headless-shell --no-sandbox --disable-gpu --user-data-dir=/tmp/case-profile --dump-dom http://HOST/ 2>/dev/null | grep hello'
  )
  attach --policy $POLICY
  for client in "${clients[@]}"; do
    exits 0 agent "timeout 200 ${client//HOST/good.test}"; echo "note: ${client:0:9} $SECONDS"
    exits '!0' agent "timeout 200 ${client//HOST/bad.test}"
  done
  lacks "$(visits)" 66
  (($(guard-ebpf log --json --kind connect --refused | jq -s 'map(select(.host == "bad.test").parent) | unique | length') >= 5))
  agent 'python3 -c "import multiprocessing; print(multiprocessing.Manager().list([1]))"'
}

thorough_test_the_persons_screen_and_display_ask_and_the_sessions_own_do_not() {
  mkdir -p -m 777 /run/screen; chmod 777 /run/screen; trap 'pkill -u dev -x "screen|Xvfb"' EXIT
  as_dev screen -dmS mine sleep 600; as_dev setsid -f Xvfb :7 >/dev/null 2>&1; eventually test -S /tmp/.X11-unix/X7
  exits 1 guarded 'perl -MSocket -e "socket S, AF_UNIX, SOCK_STREAM, 0; exit !connect S, pack_sockaddr_un shift" /run/screen/S-dev/*'
  has "$said" sockets.screen
  exits 0 guarded 'screen -ls; DISPLAY=:7 xdotool getmouselocation && xvfb-run -a xdotool type hello'; lacks "$said" 'refused to'
  exits 126 guarded 'DISPLAY=:7 xdotool type hello'; has "$said" escapes.typing-x11
}
