// On a narrow screen, the sidebar is a drawer over the page.

import { $ } from "./dom.js";

export function setDrawer(isOpen) {
  const wasOpen = document.body.classList.contains("drawer-open");
  document.body.classList.toggle("drawer-open", isOpen);
  document.querySelector("main").inert = $("skip").inert = isOpen;
  $("menu").ariaExpanded = String(isOpen);
  if (isOpen !== wasOpen) $(isOpen ? "close-menu" : "menu").focus();
}

$("menu").onclick = () => setDrawer(true);
$("close-menu").onclick = $("backdrop").onclick = () => setDrawer(false);
$("sidebar").onclick = ({ target }) => target.closest("a") && setDrawer(false);
matchMedia("(max-width: 760px)").onchange = () => setDrawer(false);
addEventListener("keydown", ({ key, target }) => key === "Escape" && !target.closest("dialog") && setDrawer(false));
