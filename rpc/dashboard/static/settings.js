// A dialog that changes limits. It sends only those that the user has changed, and never takes a slip for "no limit".
import { ask, checkbox, field } from "./dialog.js";
import { h } from "./dom.js";
import { span } from "./format.js";
import { facts } from "./widgets.js";

/** @import { Form } from "./dialog.js" */
/** @typedef {number | string | boolean | undefined} Value As in the admin service's JSON. */

const largestCount = 2 ** 31 - 1;
/** @type {Record<string, number>} */
const unitSeconds = { ms: 0.001, s: 1, m: 60, h: 3600 };

/** How each kind of setting is shown in a field, and read from it. Zero lifts a limit. */
const kinds = {
  count: {
    show: (/** @type {Value} */ value) => (value ? String(value) : ""),
    /** @param {string} text @param {string} label */
    parse(text, label) {
      if (text && !(/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= largestCount)) {
        throw new Error(`${label}: “${text}” is not a whole number from 1 to ${largestCount}. An empty field means no limit.`);
      }
      return Number(text);
    },
  },
  span: {
    show: (/** @type {Value} */ value) => (value ? span(String(value)) : ""),
    /** @param {string} text @param {string} label */
    parse(text, label) {
      const parts = [...text.matchAll(/(\d+(?:\.\d+)?) ?(ms|s|m|h) ?/gy)];
      const seconds = parts.reduce((total, [, amount, unit]) => total + Number(amount) * unitSeconds[unit], 0);
      if (text && (parts.map(([part]) => part).join("") !== text || seconds < unitSeconds.ms)) {
        throw new Error(`${label}: “${text}” is not a span such as 30s or 1h30m. An empty field means no limit.`);
      }
      return `${seconds.toFixed(3)}s`;
    },
  },
  flag: { show: (/** @type {Value} */ value) => (value ? "on" : ""), parse: Boolean },
};

/** @template T @typedef {{ name: keyof T & string, label: string, kind: keyof kinds, unset?: string }} Setting */

/** @template T @param {T} source @param {Setting<T>} setting */
const textIn = (source, { name, kind }) => kinds[kind].show(/** @type {Value} */ (source[name]));

/** @template T @param {Setting<T>[]} settings @param {T} source */
export function settingFacts(settings, source) {
  return facts(...settings.map((setting) => {
    const unset = setting.kind === "flag" ? "off" : (setting.unset ?? "No limit");
    return /** @type {[string, Child]} */ ([setting.label, textIn(source, setting) || h("span.faint", {}, unset)]);
  }));
}

/**
 * @template {object} T
 * @param {Form} form @param {Setting<T>[]} settings @param {T} opened The values that the user sees.
 * @param {() => Promise<T | undefined>} read Fetches the values that are in force.
 * @param {(changes: Partial<T>, values: Record<string, string>) => Promise<string>} write Returns what to tell the user.
 */
export function editSettings(form, settings, opened, read, write) {
  const fields = settings.map((setting) => (setting.kind === "flag"
    ? checkbox(setting.label, setting.name, Boolean(opened[setting.name]))
    : field(setting.label, setting.name, { value: textIn(opened, setting), placeholder: setting.unset ?? "No limit" })));
  let known = opened;
  ask({ ...form, fields: [form.fields, h("div.pair", {}, fields)] }, async (values) => {
    const typed = (/** @type {Setting<T>} */ { name }) => values[name]?.trim() ?? "";
    const touched = settings.filter((setting) => typed(setting) !== textIn(opened, setting));
    const changes = touched.map((setting) => [setting.name, kinds[setting.kind].parse(typed(setting), setting.label)]);
    const latest = (await read()) ?? known;
    const overtaken = touched.filter((setting) => textIn(latest, setting) !== textIn(known, setting));
    known = latest;
    if (overtaken.length > 0) {
      const news = overtaken.map((setting) => `${setting.label} is now ${textIn(latest, setting) || "unset"}.`);
      throw new Error(`Someone else has changed this meanwhile. ${news.join(" ")} Submit again to replace that.`);
    }
    return write(Object.fromEntries(changes), values);
  });
}

/** @template {object} T @param {T} changes @param {(changes: T) => Promise<unknown>} save */
export async function saveIfAny(changes, save) {
  if (Object.keys(changes).length === 0) {
    return "Nothing was changed.";
  }
  await save(changes);
  return "Saved.";
}
