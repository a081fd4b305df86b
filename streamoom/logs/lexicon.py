"""The English words that tell a log line's message from its variables. Case is ignored."""

CALENDAR = """
    jan feb mar apr may jun jul aug sep sept oct nov dec january february march april june july
    august september october november december mon tue tues wed thu thur thurs fri sat sun monday
    tuesday wednesday thursday friday saturday sunday
"""

# After a number, these are part of it.
UNITS = """
    b kb mb gb tb kib mib gib tib byte bytes ns us ms s sec secs second seconds min mins minute
    minutes h hour hours day days am pm z utc gmt est edt cst cdt mst mdt pst pdt cet cest bst eet
    eest ist jst
"""

# The last label of a host's or a file's name.
ENDINGS = """
    com net org edu gov mil int io dev biz local localdomain internal lan corp example arpa
    au br ca ch cn de es eu fr hk it jp kr nl pl ru se tw uk
    bak cfg conf csv dat dll doc docx exe gif gz htm html ini jar jpeg jpg js json pdf php png py
    sh so tar tmp txt xls xlsx xml yaml yml zip
"""

LEVELS = """
    trace debug info notice warn warning err error severe crit critical alert emerg fatal panic
"""

# A name follows these.
ROLES = """
    user username ruser logname account owner customer tenant author sender recipient host
    hostname rhost
"""

# These are never taken for a name, so messages that differ in one of them stay apart.
COMMON = """
    a about after again all already an and any are as at be because been before but by can cannot
    could did does each for from had has have if in into is it its may more must new no none not
    now of off old on only or other out over own same should still than that the then this to too
    under until up down via was were when while will with without would yes true false null nil

    abort accept access add allow apply attach auth backup begin bind block boot build call cancel
    change check clean cleanup clear close commit compile connect copy create delete deny deploy
    detach disable disconnect download drop edit enable end enter evict exec execute exit expire
    export fetch find finish flush get halt head hit import init insert install join kill launch
    leave list listen load lock login logoff logon logout lookup merge miss mount move open patch
    pause ping poll post pull purge push put query quit read reboot receive reconnect refresh
    register reject release reload remove rename reply request reset restart restore resume retry
    rollback run save scan search select send set setup shutdown signup sleep start startup stop
    store submit suspend sync unlock unmount update upgrade upload validate verify wait wake write

    aborted accepted added allowed authenticated banned began blocked broken cancelled changed
    closed completed connected corrupt corrupted crashed created degraded deleted denied died
    disabled disconnected done dropped enabled ended exceeded exhausted exists exited expired fail
    failed failing fails failure finished found frozen gone hung killed left locked logged lost
    missing opened paused received recovered refused registered rejected removed restarted resumed
    running sent signed started starting stopped stopping stuck succeeded terminated timeout
    unlocked updated

    active alive available bad busy complete crash dead deadlock empty exception fault full good
    healthy high idle illegal inactive incorrect invalid late low normal offline ok online overflow
    pending ready slow stale success successful unauthorized unavailable unhealthy unknown
    unreachable unresponsive valid wrong

    action activity address agent api app application authentication authorization balance batch
    buffer cache card cart certificate channel client cluster command config configuration
    connection content context controller count cpu credentials daemon data database db default
    device directory disk driver email entry event file group handler id index input interface item
    job kernel key level limit link lease log mail manager master memory message method mode module
    name network node object order output packet page password path payment peer permission
    permissions plan policy pool port preferences process profile proxy queue quota record
    registration remote replica report resource response role rule scheduler server service session
    settings signal size socket space state status storage stream system table task thread time
    token transaction type value version volume worker
"""
