// A scrolling list that has elements only for the rows in view, so that its speed does not depend on its length.
import { element, scrolling } from "./elements.js";

const ROW_HEIGHT = 48; // as in takes.css
const ROWS_IN_VIEW = 5;

export class Rows {
  /** `buildRow` makes the element of an item. */
  constructor(buildRow) {
    this.buildRow = buildRow;
    this.items = [];
    this.firstIndex = 0;
    this.scrollTop = 0;
    this.track = element("div", "moss-tts-track");
    this.element = scrolling(element("div", "moss-tts-rows", this.track));
    this.element.addEventListener("scroll", () => this.followScroll());
    // An element forgets its place while it is off the page, as it is while its node is off the screen.
    new ResizeObserver(() => (this.element.scrollTop = this.scrollTop)).observe(this.element);
  }

  setItems(items) {
    this.items = items;
    this.track.style.height = `${items.length * ROW_HEIGHT}px`;
    this.element.style.height = `${Math.min(items.length, ROWS_IN_VIEW) * ROW_HEIGHT}px`;
    this.scrollTo(this.scrollTop);
  }

  /** Brings the item to the middle. */
  reveal(item) {
    this.scrollTo((this.items.indexOf(item) - Math.floor(ROWS_IN_VIEW / 2)) * ROW_HEIGHT);
  }

  scrollTo(top) {
    const lowest = (this.items.length - ROWS_IN_VIEW) * ROW_HEIGHT;
    this.scrollTop = Math.max(0, Math.min(top, lowest));
    this.element.scrollTop = this.scrollTop;
    this.draw();
  }

  followScroll() {
    this.scrollTop = this.element.scrollTop;
    if (Math.floor(this.scrollTop / ROW_HEIGHT) !== this.firstIndex) this.draw();
  }

  draw() {
    this.firstIndex = Math.floor(this.scrollTop / ROW_HEIGHT);
    const inView = this.items.slice(this.firstIndex, this.firstIndex + ROWS_IN_VIEW + 1);
    this.track.style.paddingTop = `${this.firstIndex * ROW_HEIGHT}px`;
    this.track.replaceChildren(...inView.map(this.buildRow));
  }
}
