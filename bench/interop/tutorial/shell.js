// One bash that takes commands one after another, as a terminal does, and keeps its folder, variables and jobs.
import { createInterface } from "node:readline";

import { spawnChild } from "../support/server.js";
import { patienceMs } from "../support/wait.js";

const endMark = "--- end of the commands ---";

/** Opens a shell until the test ends. Returns a function that runs commands and gives what they printed. */
export function openShell(t, cwd, env) {
  // With a process group of its own, the shell can be ended along with its background jobs.
  const bash = spawnChild("bash", [], { cwd, env, detached: true, stdio: ["pipe", "pipe", "inherit"] });
  const close = () => bash.exitCode === null && bash.signalCode === null && process.kill(-bash.pid, "SIGKILL");
  process.prependOnceListener("exit", close);
  t.after(close);

  const lines = createInterface({ input: bash.stdout })[Symbol.asyncIterator]();
  // A failure is printed and does not end the shell, since `wait` fails for a job that was killed.
  bash.stdin.write(`exec 2>&1; trap '[[ $BASH_COMMAND == wait* ]] || echo "FAILED: $BASH_COMMAND"' ERR\n`);

  return async function run(commands) {
    bash.stdin.write(`${commands}\necho '${endMark}'\n`);
    const watchdog = setTimeout(close, patienceMs);
    let output = "";
    let line = await lines.next();
    while (!line.done && line.value !== endMark) {
      output += `${line.value}\n`;
      line = await lines.next();
    }
    clearTimeout(watchdog);
    if (line.done || output.includes("FAILED: ")) {
      throw new Error(`these commands failed or did not end:\n${commands}\nThey printed:\n${output}`);
    }
    return output;
  };
}
