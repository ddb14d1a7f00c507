// Times that the user types, in the browser's zone. Each stands for a whole day, minute or second.
import { localTime } from "./format.js";

export const momentHint = "Write a time such as 2026-01-31, 2026-01-31 11:45 or 11:45.";

const pattern = /^(?:(?<day>\d{4}-\d\d-\d\d)(?:[ T]+|$))?(?:(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d))?)?$/;
const instantPattern = /^\d{4}-\d\d-\d\dT([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)$/;

/** @typedef {"start" | "end"} Edge */

/** Whether the text is a time with its zone, as logs and the CLI's JSON have it. @param {string} text */
export const isInstant = (text) =>
  instantPattern.test(text) && Number.isFinite(Date.parse(text)) && new Date(text.slice(0, 10)).toJSON().startsWith(text.slice(0, 10));

/** Returns the first or the last instant of what the text names. @param {string} text @param {Edge} edge */
export function parseMoment(text, edge) {
  if (isInstant(text.trim())) {
    // A time with no fraction stands for its whole second.
    return edge === "end" ? text.trim().replace(/(?<=T[\d:]{8})(?!\.)/, ".999999") : text.trim();
  }
  const parts = pattern.exec(text.trim())?.groups;
  if (!parts || !text.trim()) {
    throw new Error(momentHint);
  }
  const [hour, minute, fraction] = edge === "start" ? ["00", "00", "000"] : ["23", "59", "999"];
  const day = parts.day ?? localTime(new Date().toJSON()).slice(0, 10);
  const clock = [parts.hour?.padStart(2, "0") ?? hour, parts.minute ?? minute, parts.second ?? minute].join(":");
  const instant = new Date(`${day}T${clock}.${fraction}`).toJSON();
  // The browser would take 30 February for a day in March.
  if (!instant || !localTime(instant).startsWith(day)) {
    throw new Error(momentHint);
  }
  // The server counts microseconds.
  return edge === "end" ? instant.replace("Z", "999Z") : instant;
}

/** The shortest text that stands for an instant. @param {string} instant @param {Edge} edge */
export function showMoment(instant, edge) {
  const implied = edge === "start" ? /( 00:00)?:00$/ : /( 23:59)?:59$/;
  return localTime(instant).slice(0, 19).replace("T", " ").replace(implied, "") || instant;
}
