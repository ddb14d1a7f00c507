import { setTimeout as pause } from "node:timers/promises";

/** Bounds every wait. It is long because it matters only when something is broken. */
export const patienceMs = 60_000;

/** Repeats check until it does not throw, and returns its result. */
export async function eventually(what, check) {
  const deadline = performance.now() + patienceMs;
  for (let pauseMs = 5; ; pauseMs = Math.min(pauseMs * 1.5, 100)) {
    try {
      return await check();
    } catch (cause) {
      if (performance.now() > deadline) {
        throw new Error(`waited ${patienceMs} ms for ${what}: ${cause.message}`, { cause });
      }
    }
    await pause(pauseMs);
  }
}

/** A promise that is settled from outside: `await gate.opened` lasts until `gate.open(value)`. */
export function newGate() {
  const gate = {};
  gate.opened = new Promise((resolve) => (gate.open = resolve));
  return gate;
}
