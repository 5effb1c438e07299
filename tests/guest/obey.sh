# The guest's side of the tests in a browser. It runs the shell text that comes in on the second
# serial port, and answers with its status and output. Each is one line of base64.
build_template; clear_up; reset_home; cd $PROJECT
forward $PORT
exec 7<>/dev/ttyS1; stty raw -echo <&7
echo ready >&7
while read -r text <&7; do
  (set -e; cd $PROJECT; eval "$(base64 -d <<<"$text")") >/run/obeyed 2>&1 </dev/null 7>&-
  echo "$? $(base64 -w0 /run/obeyed)" >&7
  # What the text has left running must not write into the next answer.
  rm /run/obeyed
done
