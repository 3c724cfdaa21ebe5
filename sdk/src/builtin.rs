//! The events that the kernel emits.
//!
//! The `App` events are barriers: the app goes on when their listeners have returned. The others
//! are notices, delivered in order while the sender goes on.

use aalis_abi::builtin::*;

crate::event! {
    /// The plugins that were registered at the start have been applied.
    pub AppStarting: () = APP_STARTING;
    /// The first phase of a start. Sticky: a listener that comes later is still called, once.
    pub AppReady: () = APP_READY;
    /// The second phase, after every [`AppReady`] listener. Sticky too.
    pub AppStarted: () = APP_STARTED;
    /// The app is about to restart.
    pub AppRestarting: () = APP_RESTARTING;
    /// The app is about to stop. This is no place for cleanups, which a reload needs too.
    pub AppStopping: () = APP_STOPPING;
    /// The service with this name has one more provider.
    pub ServiceRegistered: String = SERVICE_REGISTERED;
    /// The service with this name has one provider fewer.
    pub ServiceUnregistered: String = SERVICE_UNREGISTERED;
    /// The preference for the service with this name has changed.
    pub ServicePreferenceChanged: String = SERVICE_PREFERENCE_CHANGED;
    /// The instance with this id has been activated.
    pub PluginLoaded: String = PLUGIN_LOADED;
    /// The instance with this id has been disposed, other than by a stop of the app.
    pub PluginUnloaded: String = PLUGIN_UNLOADED;
    /// The instances' states have settled after a change.
    pub PluginsChanged: () = PLUGINS_CHANGED;
}
