# guests: 6.12
# The demonstration works, and so does each `guard-ebpf` command that the docs show in a shell block.

test_the_demonstration_shows_a_refusal() {
  exits 0 bash -c ". $TESTS/guest/lib.sh; . $TESTS/guest/demo.sh"
  has "$said" 'guard-ebpf: refused `git reset -q --hard`'
}

test_the_commands_in_the_docs_run() {
  local page line ran=0
  echo 'dev ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/dev; echo 'dev:*:1::::::' >>/etc/shadow
  cp /job/bin/guard-ebpf /usr/local/bin/
  for line in claude antigravity; do printf '#!/bin/sh\necho $$ >app.py; python3 -Sc "import os; os.unlink(\\"drafts/f1.txt\\")"; true\n' >/usr/local/bin/$line; chmod +x /usr/local/bin/$line; done
  as_dev mkdir -p ../src/{api,web}; as_dev touch new.toml
  serve
  guarded 'git clean -fd; git stash drop; claude'

  for page in /job/README.md /job/docs/*.md; do
    while read -r line; do
      # An answer needs a question, whose number takes the place of the example's.
      if [[ $line =~ (approve|reject).*\ ([0-9]+) ]]; then
        guarded "git push -f origin main:$ran" 2>/dev/null || line=${line/ ${BASH_REMATCH[2]}/ $(question)}
      fi
      # A verdict is an exit status too, and a question at a terminal gets a yes.
      echo y | as_dev timeout 200 script -qec "$line" /dev/null >/run/test/said || [[ $? == [13] && $line == *check* ]] || fail "$page: $line: $(cat /run/test/said)"
      ran=$((ran + 1))
    done < <(awk '/^```(sh|console)/ { on = 1; next } /^```/ { on = 0 } on' $page | sed -nE 's/^(\$ )?((sudo |echo .*\| )?guard-ebpf [a-z].*)/\2/p')
  done
  echo "note: $ran commands"; ((ran > 10))
}
