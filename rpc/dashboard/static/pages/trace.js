// Watches a Web PubSub instance's live trace, from a click until the user stops or leaves.
import { messageOf, pubSub } from "../api.js";
import { h } from "../dom.js";
import { count, localTime, words } from "../format.js";
import { isHeld } from "../holds.js";
import { redraw, refresh } from "../live.js";
import { footer, table } from "../tables.js";
import { badge, card, guarded, notice } from "../widgets.js";

const keptEvents = 200;
const drawPauseMs = 250;

/** @param {AbortSignal} signal */
export function traceCard(signal) {
  /** @type {WebSocket | undefined} */
  let socket;
  /** @type {(TraceEvent & { number: number })[]} */
  let events = [];
  let [problem, received, drawing] = ["", 0, 0];

  function stop() {
    socket?.close();
    socket = undefined;
    redraw();
  }
  signal.addEventListener("abort", () => socket?.close());

  /** @param {MessageEvent<string>} message */
  function onmessage({ data }) {
    events = [{ ...JSON.parse(data), number: ++received }, ...events.slice(0, keptEvents - 1)];
    drawing ||= setTimeout(() => {
      drawing = 0;
      if (!isHeld()) {
        redraw();
      }
    }, drawPauseMs);
  }

  /** @param {string} name @param {boolean} isOn */
  async function watch(name, isOn) {
    if (!isOn) {
      await pubSub("UpdatePubSub", { name, edits: [{ liveTrace: { connectivity: true, messaging: true, httpRequests: true } }] });
      refresh();
    }
    const { token } = await pubSub("GetTraceToken", { name });
    if (signal.aborted || socket) {
      return;
    }
    const url = new URL(`pubsub/${name.toLowerCase()}/livetrace?access_token=${token}`, location.href);
    const own = (socket = new WebSocket(url.href.replace(/^http/, "ws")));
    own.onopen = redraw;
    own.onmessage = onmessage;
    own.onclose = ({ reason }) => {
      if (socket === own) {
        problem = `The trace has ended. ${reason || "The connection was lost or refused."}`;
        stop();
      }
    };
  }

  /** @param {() => Promise<unknown>} act */
  const attempt = (act) => async () => {
    problem = await act().then(() => "", messageOf);
    redraw();
  };

  return (/** @type {api.PubSub} */ { name = "", liveTrace = {} }) => {
    const isOn = Object.values(liveTrace).some(Boolean);
    const turnOff = () => pubSub("UpdatePubSub", { name, edits: [{ liveTrace: {} }] }).then(stop).then(() => refresh());
    const controls = h("div.actions", {},
      isOn && guarded("Turn off", "manage", "", attempt(turnOff)),
      socket ? h("button.button", { onclick: stop }, "Stop watching") : guarded(isOn ? "Watch" : "Turn on and watch", "manage", "", attempt(() => watch(name, isOn))));
    return card("Live trace", [socket?.readyState === WebSocket.OPEN && badge("good", "Watching"), controls],
      problem && notice("bad", problem),
      events.length === 0
        ? h("p.padded.faint", {}, "Connections, messages and REST calls as they happen, without payloads. What you watch is billed as outbound traffic.")
        : h("div.tail", { tabindex: 0 }, table(events, (event) => String(event.number), [
          ["Time", (event) => localTime(event.time).slice(11)],
          ["Event", (event) => words(event.eventName)],
          ["Hub", (event) => event.hub, "wrap"],
          ["Connection", (event) => h("span.id", {}, event.connectionId), "wrap"],
          ["User", (event) => event.userId, "wrap"],
          ["Detail", (event) => [event.method, event.path, event.status, event.message].filter(Boolean).join(" "), "wrap"],
        ])),
      received > events.length && footer(`These are the last ${count(events.length)} of ${count(received)}.`));
  };
}
