// Start the page.
const report = JSON.parse(byId("data").textContent);

byId("theme").onclick = () => {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
};
if (byId("solve")) {
  byId("solve").append(...attemptView(report.attempts[0][0]));
} else {
  new Navigation(report).start();
}
