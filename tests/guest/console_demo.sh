# What `cargo xtask start --guest --console` shows: a session with phases, changes and a waiting question.
set -e
echo "Playing a session in a throwaway guest, which takes about a minute."
build_template; clear_up || true; reset_home; cd $PROJECT
serve; forward $PORT; attach --phases bugfix --ask-timeout 86400
agent 'echo "print(2)" >>app.py; echo "The greeting is missing." >plan.md; guard-ebpf phase send READY
  printf "def greet(name):\n    return f\"Hello, {name}\"\n" >greeting.py; sed -i "s/print(1)/from greeting import greet/" app.py
  rm src/f1.txt; echo "alias ls=true" >>~/.bashrc; git add greeting.py; git commit -qm "Add a greeting"' >/dev/null 2>&1
agent 'make pristine' >/dev/null 2>&1 &
printf '\nOpen this link, which works once. Ctrl-C ends the guest.\n\n'
as_dev guard-ebpf console --port $PORT --no-open
