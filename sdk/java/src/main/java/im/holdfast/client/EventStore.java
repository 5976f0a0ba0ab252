package im.holdfast.client;

/** A {@link Store} that keeps conversations, and so must apply each {@link Event} together with its cursor. */
public interface EventStore extends Store {
  /**
   * Is called in place of {@link #commit}, and under the same rules, for an update that has an event. The update's
   * change is a {@link Message} for {@link Event.Posted}, and otherwise {@link Change.Unknown}.
   */
  void commitEvent(Update update, Event event) throws Exception;
}
