// Loaded before the page is drawn, so that a chosen theme does not flash the other.
const root = document.documentElement;
root.dataset.theme = localStorage.theme ?? "";

addEventListener("click", (event) => {
  if (event.target.id !== "theme") return;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = localStorage.theme = dark ? "light" : "dark";
});
