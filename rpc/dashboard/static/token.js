// Each tab has its own token. One that is to last is also left for the tabs that are opened later.

const key = "perdure.token";

// An empty one says that this tab has signed out, and is not to take another's.
sessionStorage.setItem(key, sessionStorage.getItem(key) ?? localStorage.getItem(key) ?? "");

export const savedToken = () => sessionStorage.getItem(key) ?? "";

/** @param {string} token */
export const saveToken = (token) => sessionStorage.setItem(key, token);

export const shareToken = () => localStorage.setItem(key, savedToken());

export function forgetToken() {
  if (localStorage.getItem(key) === savedToken()) {
    localStorage.removeItem(key);
  }
  saveToken("");
}
