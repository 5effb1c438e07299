# guests: 6.12
# more guests: 6.1+nolsm
# Whatever happens to the controller, the cgroup stays safe and the machine keeps running.

background() { SUDO_UID=4242 guard-ebpf attach --cgroup $CGROUP --project $PROJECT --background "$@"; }

test_a_killed_controller_leaves_the_cgroup_closed_until_a_successor_comes() {
  printf 'on_guard_loss = "open"\n' >/run/test/open.toml
  background --ask-timeout 600
  CGROUP=agent2 background --policy /run/test/open.toml
  local session=$(status '.sessions[0].id')
  mkfifo -m 666 /run/test/go
  agent 'read </run/test/go; : >~/.bashrc || : >/tmp/case-fenced; rm -r drafts' & local survivor=$!
  agent 'git reset --hard' & local waiting=$! id=$(question)
  agent '/lib64/ld-linux-x86-64.so.2 /bin/rm notes.md' & local held=$!
  eventually jq -e '.entries | length == 2' /var/lib/guard-ebpf/questions/shelf.json

  kill -KILL $(controller); eventually has_no_controller
  echo >/run/test/go; eventually test -e /tmp/case-fenced
  outsiders_are_served
  kill -0 $waiting $survivor; test -e drafts/f1.txt; test -e notes.md; grep -q unsaved app.py
  CGROUP=agent2 agent 'rm README.md'
  CGROUP=agent2 exits 1 agent ': >~/.bashrc'
  has "$(guard-ebpf status)" 'No controller is running'

  # As if it had been killed while it saved a record.
  (cd /run/guard-ebpf/sessions; cp "$(ls | head -n 1)" .tmp-draft)
  serve
  lacks "$(</run/test/service.log)" ERROR
  same $session "$(status '.sessions[0].id')"
  agent 'rm -r target'
  # All three wait for a person again, under the numbers that they had.
  all_wait() { guard-ebpf pending --json | jq -es 'map(select(.waiting)) | length == 3'; }
  eventually all_wait
  guard-ebpf reject $id; guard-ebpf approve $((id + 1)); guard-ebpf reject --all
  wait $held
  if wait $waiting || wait $survivor; then fail "a rejected command ran"; fi
  logged '.kind == "gap"' --session $session

  # A crash, on a machine that hands dumps to a program.
  cp /bin/true /tmp/case-dumper; echo '|/tmp/case-dumper' >/proc/sys/kernel/core_pattern
  kill -ABRT $(controller); eventually has_no_controller
  guard-ebpf detach --cgroup agent; guard-ebpf detach --cgroup agent2
  nothing_is_left
  agent 'rm -r drafts'
}

thorough_test_a_session_whose_record_is_unreadable_stays_fenced_until_detach() {
  mkdir /etc/guard-ebpf; echo 'restart_wait = 2' >/etc/guard-ebpf/config.toml
  background --ask-timeout 0; CGROUP=agent2 background
  # No program starts in a cgroup without a controller, so the shell itself writes.
  write_outside() (echo 0 >$CGROUPS/agent/cgroup.procs && echo >~dev/.bashrc)
  is_fenced() {
    exits 1 write_outside; exits '!0' agent 'rm -r drafts'
    has "$(guard-ebpf status)" "$CGROUPS/agent stays fenced"
  }
  exits '!0' agent 'git reset --hard'; local shown=$(question)
  kill -KILL $(controller); eventually has_no_controller
  # As if it had been killed before it saved the question.
  rm -f /var/lib/guard-ebpf/questions/shelf.json
  truncate -s 100 /run/guard-ebpf/sessions/$(stat -c %i $CGROUPS/agent)
  is_fenced; has "$said" 'no controller has come back to judge it within 2 s'
  guard-ebpf detach --cgroup agent2
  serve
  is_fenced; has "$said" 'stays fenced'
  exits 2 background; has "$said" 'stays fenced'
  exits '!0' guarded 'rm notes.md'; same $((shown + 1)) "$(question)"
  guard-ebpf detach --cgroup agent
  agent 'rm -r drafts'; write_outside
  kill $(controller); nothing_is_left
}

test_a_stopped_controller_or_attach_does_not_hang_the_machine() {
  attach
  kill -STOP $attached
  agent 'rm -r target'; exits '!0' agent 'rm -r drafts'
  kill -CONT $attached

  local stopped=$(controller)
  kill -STOP $stopped
  outsiders_are_served
  # The gate ends it, and `attach` starts another, which takes the session over.
  agent 'rm -r node_modules'; exits '!0' agent 'rm -r drafts'
  eventually has_other_controller $stopped

  # A gate that has stopped is ended by its own timer, and the controller starts another.
  stopped=$(gate); kill -STOP $stopped
  eventually sh -c "pgrep -r RS -x guard-gate | grep -vx $stopped"
  agent 'rm README.md'; exits '!0' agent 'rm -r drafts'

  kill -KILL $attached
  exits '!0' agent 'rm -r drafts'
  attach
  kill -INT $attached; wait $attached
  nothing_is_left
}

test_enforcement_goes_on_with_a_full_disk_ring_journal_and_stderr() {
  mkdir -p /var/lib/guard-ebpf /run/systemd/journal; mount -t tmpfs -o size=3M small /var/lib/guard-ebpf
  python3 -Sc 'import socket, time; s = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); s.bind("/run/systemd/journal/socket"); time.sleep(600)' &
  trap "kill $!; umount -l /var/lib/guard-ebpf; rm -r /run/systemd" EXIT
  attach
  cat /dev/zero >/var/lib/guard-ebpf/filler || true
  agent 'for i in {1..15}; do rm -r ~/Documents; done 2>/dev/null; rm -r target'

  mkfifo -m 666 /run/test/{unread,ready,go}; exec 9<>/run/test/unread
  dd if=/dev/zero of=/run/test/unread oflag=nonblock status=none 2>/dev/null || true
  agent 'python3 -Sc "
import os
try: os.execv(\"/bin/rm\", [\"rm\", \"-r\", \"drafts\"])
except PermissionError: pass" 2>/run/test/unread'

  # Long paths fill the ring at once while the controller is not looking.
  local deep=$PROJECT$(printf "/$(printf %0250d 0)%.0s" {1..15})
  as_dev mkdir -p $deep
  # On a slow machine the gate can end the stopped controller first, and its count with it.
  overflow() {
    local judge=$(controller); kill -0 $judge || return
    agent "cd $deep; echo >/run/test/ready; read </run/test/go; for i in {1..400}; do : >f; done" & local storm=$!
    read -t 60 <>/run/test/ready || return
    kill -STOP $judge; echo >/run/test/go; wait $storm; kill -CONT $judge; sleep 1
    guard-ebpf status --json | jq -e '.controller.lost_events > 0'
  }
  eventually overflow
  exits '!0' agent 'rm -r drafts'; exits 1 agent ': >~/.bashrc'
  test -e ../Documents/thesis.txt
}

thorough_test_a_thousand_waiting_commands_leave_other_sessions_served() {
  printf '[lists]\nask = ["^case-rm"]\n' >/run/test/policy.toml
  attach --ask-timeout 600 --policy /run/test/policy.toml
  CGROUP=agent2 background
  local judge=$(controller)
  descriptors() { ls /proc/$judge/fd | wc -l; }
  local before=$(descriptors)
  grep -q 'THP_enabled:.0' /proc/$judge/status
  cp /bin/rm /tmp/case-rm
  agent 'probe many 1000 /tmp/case-rm --version >/tmp/case-ran 2>/dev/null'
  all_wait() { sleep 2; [[ $(status '.sessions[0].questions') == 1000 ]]; }
  eventually all_wait
  CGROUP=agent2 agent 'rm -r target'
  echo "note: with 1,000 waiting: $(grep VmRSS /proc/$judge/status | tr -s ' \t' ' '), $(descriptors) descriptors"
  echo 1 >$CGROUPS/agent/cgroup.kill
  released() { (($(descriptors) < before + 20)); }
  eventually released
  test ! -s /tmp/case-ran
}
