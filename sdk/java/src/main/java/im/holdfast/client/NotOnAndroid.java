package im.holdfast.client;

/** Exempts code from the build's check against Android's API. It must run only where {@link Platform} allows. */
@interface NotOnAndroid {}
