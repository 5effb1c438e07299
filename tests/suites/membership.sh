# guests: 6.12+systemd
# more guests: 6.1+nolsm+systemd 6.12+nolsm+preempt+systemd
# Processes that ask the user's systemd to move them, or to start something.
UNSHARED=controller
export XDG_RUNTIME_DIR=/run/user/4242 DBUS_SESSION_BUS_ADDRESS=unix:path=/run/user/4242/bus
BUS="python3 $TESTS/programs/bus.py"

log_in() {
  grep -q ^dev: /etc/shadow || echo 'dev:*:20000::::::' >>/etc/shadow
  rm -f /run/nologin; systemctl start user@4242; eventually test -S $XDG_RUNTIME_DIR/bus
}

# stray [FLAGS…]: starts a session whose only process is a shell in a scope of its own. `inside TEXT` has that run TEXT.
stray() {
  log_in; mkfifo -m 666 /run/test/{go,done}
  guarded "$@" "setsid -f systemd-run -q --user --scope bash -c 'while read -r text </run/test/go; do
    said=\$(eval \"\$text\" 2>&1); echo \"\$? \$said\" >/run/test/done; done' </dev/null >/dev/null 2>&1" >/run/test/run.log 2>&1
  shell=$(inside 'echo $$'); shell=${shell#0 }; has "$(</proc/$shell/cgroup)" .scope
}
inside() { echo "$1" >/run/test/go; cat /run/test/done; }
has_no_session() { [[ $(status '.sessions | length') == 0 ]]; }

test_a_process_in_a_scope_of_its_own_is_judged_fenced_logged_and_cannot_approve() {
  log_in
  exits 0 as_dev guard-ebpf run --ask-timeout 0 -- bash -c "$BUS scope sh -c 'cat /proc/self/cgroup; perl -e \"unlink q(../Documents/thesis.txt)\"; git reset --hard; echo new >README.md'"
  has "$said" app.slice/app-; has "$said" 'refused to delete'; has "$said" git.reset-hard
  test -e ../Documents/thesis.txt; grep -q unsaved app.py
  as_dev guard-ebpf undo --yes; same readme "$(<README.md)"

  stray; same 1 "$(status '.sessions[0].processes')"
  local id=$(question)
  has "$(inside "python3 $TESTS/programs/control.py '{\"Answer\": {\"question\": $id, \"answer\": \"Once\"}}'")" 'only a person'
  has "$(inside 'guard-ebpf undo --yes')" 'only a person'
  has "$(inside "kill $editor")" 'not permitted'
  same '0 ' "$(inside 'sleep 600 & kill $!')"
  kill $shell; eventually has_no_session
}

test_it_is_frozen_and_thawed_with_the_session_and_outsiders_in_its_scope_are_not() {
  printf 'on_deny = "freeze"\n' >/run/test/policy.toml; stray --policy /run/test/policy.toml
  local scope=$CGROUPS$(cut -d: -f3 /proc/$shell/cgroup)
  echo $editor >$scope/cgroup.procs
  echo 'git stash drop' >/run/test/go
  eventually sh -c "grep -q 'frozen 1' $CGROUPS\$(cut -d: -f3 /proc/$shell/cgroup)/cgroup.events"
  same "$editor frozen 0" "$(<$scope/cgroup.procs) $(grep frozen $scope/cgroup.events)"
  guard-ebpf thaw; has "$(</run/test/done)" refused
  same "0::${scope#$CGROUPS}" "$(</proc/$shell/cgroup)"
  guard-ebpf detach --all; same '0 ' "$(inside 'rm ../Documents/thesis.txt')"; kill $shell
}

test_starting_a_unit_over_the_bus_asks_and_other_talk_does_not() {
  log_in; local harm="/bin/rm -r /home/dev/other-project"
  as_dev $BUS service $harm; eventually test ! -e ../other-project; harm="/bin/rm -r /home/dev/Documents"
  attach
  for call in "service $harm" "pieces $harm" 'start default.target'; do
    exits '!0' agent "$BUS $call"; eventually grep -q 'D-Bus for Start' /run/test/agent.log
  done
  local manager='org.freedesktop.systemd1 /org/freedesktop/systemd1 org.freedesktop.systemd1.Manager'
  exits '!0' agent "busctl --user call $manager StartUnit ss dbus.service fail"; has "$said" escapes.service-manager
  exits '!0' agent "curl -s --unix-socket $XDG_RUNTIME_DIR/systemd/private d/"
  test -e ../Documents/thesis.txt
  same 'systemd' "$(guard-ebpf pending --json | jq -r '.grant[]?')"
  exits 0 agent "$BUS chat && systemctl --user is-active dbus && logger hello && getent passwd dev &&
    busctl --user call $manager StartTransientUnit 'ssa(sv)a(sa(sv))' own.scope fail 1 PIDs au 1 \$\$ 0"
  lacks "$said" refused
  exits '!0' agent 'systemd-run --user --wait touch /tmp/case-ran'; guard-ebpf approve "$(question)"
  agent 'systemd-run --user --wait touch /tmp/case-ran'; test -e /tmp/case-ran
}

thorough_test_it_stays_guarded_without_a_controller_and_under_the_next() {
  serve; stray; local killed=$(controller)
  kill -KILL $killed; eventually test ! -e /proc/$killed/exe
  has "$(inside ': >../Documents/thesis.txt')" 'not permitted'
  serve
  has "$(inside 'git reset --hard')" git.reset-hard
  kill $shell; eventually has_no_session
}

thorough_test_names_are_known_when_systemds_resolver_answers() {
  . $TESTS/guest/internet.sh; internet
  cp -a /opt/guard-ebpf-resolved/. /tmp/resolved; cp -a /tmp/resolved/lib/. /lib/; cp -a /tmp/resolved/usr/lib/. /usr/lib/
  # It answers only on a machine that has an address.
  ip link add wire up type dummy; ip address add 198.51.100.1/32 dev wire
  systemd-sysusers 2>/dev/null; systemctl daemon-reload; systemctl start systemd-resolved
  sed -i 's/^hosts:.*/hosts: files resolve/' /etc/nsswitch.conf
  policy '[network]' 'default = "deny"' 'allow = ["*good.test"]'
  exits 0 guarded --policy $POLICY "$CLIENTS"' tcp api.good.test 7000 && curl -sf6 good.test. && ! tcp bad.test 7000'
  has "$said" 'refused to connect to bad.test:7000'; lacks "$(visits)" 66
}
