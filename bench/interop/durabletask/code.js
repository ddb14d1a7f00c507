// Orchestrators, activities and entities that several tests run.
import { EntityInstanceId, TaskEntity } from "@microsoft/durabletask-js";

export const orchestrators = {
  echo: async (ctx, input) => input,

  fail: async (ctx, message) => {
    throw new RangeError(message);
  },

  /** Returns the data of the event "go". */
  async *awaitGo(ctx) {
    return yield ctx.waitForExternalEvent("go");
  },

  /** Returns the result of one activity. */
  async *callOne(ctx, { name, input, options }) {
    return yield ctx.callActivity(name, input, options);
  },

  /** Returns the output of one child. */
  async *callChild(ctx, { name, input, options }) {
    return yield ctx.callSubOrchestrator(name, input, options);
  },

  /** Three activities in sequence: "x" becomes "x+++". */
  async *sequence(ctx, value) {
    for (let step = 0; step < 3; step++) {
      value = yield ctx.callActivity("step", value);
    }
    return value;
  },
};

export const activities = {
  step: (ctx, value) => `${value}+`,
};

export class Counter extends TaskEntity {
  initializeState() {
    return 0;
  }

  add(amount) {
    return (this.state += amount);
  }

  get() {
    return this.state;
  }

  set(value) {
    this.state = value;
  }
}

export const counter = (key) => new EntityInstanceId("counter", String(key));

/** All of the above, with a test's own code laid over it. */
export function commonCode(more = {}) {
  return {
    orchestrators: { ...orchestrators, ...more.orchestrators },
    activities: { ...activities, ...more.activities },
    entities: { counter: Counter, ...more.entities },
  };
}
