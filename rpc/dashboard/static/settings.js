// A dialog that changes settings. It sends only those that the user has changed, and never takes a slip for "no limit".
import { ask, checkbox, choice, field } from "./dialog.js";
import { h, valuesOf } from "./dom.js";
import { isJSON, span } from "./format.js";
import { facts } from "./widgets.js";

/** @import { Form } from "./dialog.js" */

const largestCount = 2 ** 31 - 1;
/** @type {Record<string, number>} */
const unitSeconds = { ms: 0.001, s: 1, m: 60, h: 3600 };

/** An empty field gives zero. @param {string} text @param {string} label */
export function parseCount(text, label) {
  if (text && !(/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= largestCount)) {
    throw new Error(`${label}: “${text}” is not a whole number from 1 to ${largestCount}. To set none, leave it empty.`);
  }
  return Number(text);
}

/** @param {string} text @param {string} label */
function parseSpan(text, label) {
  const parts = [...text.matchAll(/(\d+(?:\.\d+)?) ?(ms|s|m|h) ?/gy)];
  const seconds = parts.reduce((total, [, amount, unit]) => total + Number(amount) * unitSeconds[unit], 0);
  if (text && (parts.map(([part]) => part).join("") !== text || seconds < unitSeconds.ms)) {
    throw new Error(`${label}: “${text}” is not a span such as 30s or 1h30m. To set none, leave it empty.`);
  }
  return `${seconds.toFixed(3)}s`;
}

/** @param {string} text @param {string} label */
function parseJSON(text, label) {
  if (text && !isJSON(text)) {
    throw new Error(`${label}: this is not JSON, which SDKs expect. Text goes in double quotes.`);
  }
  return text;
}

/** How each kind of setting is read from its field. @satisfies {Record<string, (text: string, label: string) => unknown>} */
const parsers = { count: parseCount, span: parseSpan, json: parseJSON, text: String, flag: Boolean };

/**
 * @template T
 * @typedef {{ name: keyof T & string, label: string, kind: keyof parsers, unset?: string, options?: [value: string, text: string][] }} Setting
 */

/** @template T @param {T} source @param {Setting<T>} setting */
function textIn(source, { name, kind, options }) {
  const text = String(source[name] || "");
  if (kind === "flag") {
    return text ? "on" : "off";
  }
  return kind === "span" && text ? span(text) : (options?.find(([value]) => value === text)?.[1] ?? text);
}

/** @template T @param {T} source @param {Setting<T>} setting */
function fieldFor(source, setting) {
  const { name, label, kind, options, unset = "No limit" } = setting;
  if (kind === "flag") {
    return checkbox(label, name, Boolean(source[name]));
  }
  return options ? choice(label, name, options, String(source[name])) : field(label, name, { value: textIn(source, setting), placeholder: unset, rows: kind === "json" && 3 });
}

/** @template T @param {Setting<T>[]} settings @param {T} source */
export const settingFacts = (settings, source) => facts(...settings.map((setting) =>
  /** @type {[string, Child]} */ ([setting.label, textIn(source, setting) || h("span.faint", {}, setting.unset ?? "No limit")])));

/**
 * @template {object} T
 * @param {Form} form @param {Setting<T>[]} settings @param {T} opened The values that the user sees.
 * @param {() => Promise<T | undefined>} read Fetches the values that are in force.
 * @param {(changes: Partial<T>, values: Record<string, string>) => Promise<string>} write Returns what to tell the user.
 */
export function editSettings(form, settings, opened, read, write) {
  let known = opened;
  /** @param {Record<string, string>} values */
  async function submit(values) {
    const touched = settings.filter(({ name }) => values[name]?.trim() !== initial[name]?.trim());
    const changes = touched.map(({ name, kind, label }) => [name, parsers[kind](values[name]?.trim() ?? "", label)]);
    const latest = (await read()) ?? known;
    const overtaken = touched.filter((setting) => textIn(latest, setting) !== textIn(known, setting));
    known = latest;
    if (overtaken.length > 0) {
      const news = overtaken.map((setting) => `${setting.label} is now ${textIn(latest, setting) || "unset"}.`);
      throw new Error(`Someone else has changed this meanwhile. ${news.join(" ")} Submit again to replace that.`);
    }
    return write(Object.fromEntries(changes), values);
  }
  const fields = [form.fields, h("div.pair", {}, settings.map((setting) => fieldFor(opened, setting)))];
  const initial = valuesOf(ask({ ...form, fields }, submit));
}

/** @template {object} T @param {T} changes @param {(changes: T) => Promise<unknown>} save */
export async function saveIfAny(changes, save) {
  if (Object.keys(changes).length === 0) {
    return "Nothing was changed.";
  }
  await save(changes);
  return "Saved.";
}
