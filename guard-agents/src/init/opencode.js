// Written by `guard-ebpf init`, which replaces this file. It passes opencode's tool calls to `guard-ebpf hook opencode`.
import { execFile } from "node:child_process"

const PROGRAM = "guard-ebpf"

export const GuardEbpf = async ({ directory }) => {
  const hook = (hook_event_name, tool_name, tool_input) =>
    new Promise((resolve, reject) => {
      const child = execFile(PROGRAM, ["hook", "opencode"], (error, stdout) => (error ? reject(error) : resolve(stdout)))
      child.stdin.on("error", () => {})
      child.stdin.end(JSON.stringify({ hook_event_name, tool_name, tool_input, cwd: directory }))
    }).then(JSON.parse, (error) => {
      // A teammate may not have the guard.
      if (error.code === "ENOENT") return {}
      throw error
    })

  return {
    // A thrown error stops the tool and reaches the model, so a hook that fails refuses too.
    "tool.execute.before": async ({ tool }, { args }) => {
      const { decision, reason } = await hook("PreToolUse", tool, args)
      if (decision === "deny") throw new Error(reason)
    },
    "tool.execute.after": async ({ tool }, result) => {
      const { context } = await hook("PostToolUse", tool, {}).catch(() => ({}))
      if (context && result) result.output = `${result.output ?? ""}\n\n${context}`
    },
  }
}
