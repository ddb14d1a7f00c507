// What the user is doing that an update would disturb.

const aimMs = 1000;
// The end of a press is not always reported.
const pressMs = 2000;

let paused = false;
let aimedAt = 0;
let pressedAt = 0;

document.addEventListener("pointermove", (event) => {
  if (event.target instanceof Element && event.target.closest("tbody")) {
    aimedAt = Date.now();
  }
});
document.addEventListener("pointerdown", () => (pressedAt = Date.now()));
for (const end of ["pointerup", "pointercancel"]) {
  document.addEventListener(end, () => (pressedAt = 0));
}

export const isPaused = () => paused;

export function togglePause() {
  paused = !paused;
}

/** A click is lost if its target moves before the button comes up. */
export const isPressing = () => Date.now() - pressedAt < pressMs;

export const isSelecting = () => getSelection()?.isCollapsed === false;

/** Whether updates that the user has not asked for must wait. */
export function isHeld() {
  return paused || document.hidden || isSelecting() || isPressing() || Date.now() - aimedAt < aimMs || document.querySelector("dialog.signin") !== null;
}
