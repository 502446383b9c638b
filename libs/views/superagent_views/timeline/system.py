"""Words for the events that concern no piece of work."""

from superagent_events import announcements, decisions, machines, parking, triggers
from superagent_events.event import Event
from superagent_events.policy import PolicyChanged
from superagent_views.language import counted, tr, tr_logged
from superagent_views.timeline.item import Detail, Kind, Parts, item, sentences
from superagent_views.timeline.triggers import operator_of


def machine_item(event: Event) -> Parts | None:
    match event.facts:
        case machines.Listening(address=address):
            return item("system", tr("Machines can connect at {address}.", address=address), minor=True)
        case machines.Paired(machine=machine, owner=owner):
            return item(
                "system", tr("{who} paired the machine {machine}.", who=owner.handle, machine=machine)
            )
        case machines.Unpaired(machine=machine):
            return item("system", tr("The pairing of the machine {machine} was revoked.", machine=machine))
        case machines.Connected(machine=machine, worker=worker, repos=repos):
            summary = tr("The machine {machine} connected to {worker}.", machine=machine, worker=worker)
            return item("system", summary, Detail("Repositories", ", ".join(repos)))
        case machines.Disconnected(machine=machine):
            return item("system", tr("The machine {machine} is away.", machine=machine))
    return None


def system_item(event: Event) -> Parts:
    kind: Kind = "system"
    match event.facts:
        case PolicyChanged(number=number):
            summary = tr("Policy {n} came into force.", n=number)
        case triggers.Pinned(handle=handle, id=person):
            summary = tr("From now on {handle} means {id}.", handle=handle, id=person)
        case triggers.Synced(place=place, unread=unread) if unread:
            threads = ", ".join(each.thread for each in unread)
            summary = tr(
                "{place} is caught up, except for {threads}, whose work waits.", place=place, threads=threads
            )
        case triggers.Synced(place=place):
            summary = tr("{place} is caught up.", place=place)
        case triggers.Behind(place=place):
            summary = tr("{place} has to catch up.", place=place)
        case decisions.Noted(note=note, repo=repo):
            summary = tr("Note {note} on {repo} was added.", note=note, repo=repo)
        case decisions.Forgotten(note=note, by=triggers.Actor()):
            summary = tr("{who} removed note {note}.", who=operator_of(event), note=note)
        case decisions.Forgotten(note=note):
            summary = tr("Note {note} was removed.", note=note)
        case decisions.RouterStarted(release=release):
            summary = tr("A Router of release {release} took over.", release=release)
        case decisions.Reworded(digest=digest) if digest:
            summary = tr("The team's wording {digest} is in force.", digest=digest)
        case decisions.Reworded():
            summary = tr("The release's wording is in force.")
        case decisions.Paused(paused=paused):
            summary = tr(
                "{who} paused the system." if paused else "{who} resumed the system.", who=operator_of(event)
            )
        case decisions.Alerted(subject=subject, raised=raised):
            kind = "watchdog"
            summary = tr(
                "The Watchdog raised an alert on {subject}."
                if raised
                else "The Watchdog cleared an alert on {subject}.",
                subject=subject,
            )
        case announcements.Announced(about=about, found=found):
            kind = "watchdog"
            summary = tr(
                "Alerts and overdue approvals ({n}) had been announced before the log was restored."
                if found
                else "Alerts and overdue approvals ({n}) are announced to the team.",
                n=len(about),
            )
        case decisions.Refused(refused=refused, reason=reason):
            summary = sentences(tr("A message ({type}) was refused.", type=refused), tr_logged(reason))
        case decisions.Ahead(post=post):
            summary = tr(
                "The agent posted {post}, which this log never requested. It must have been restored.",
                post=post,
            )
        case parking.Parked(message_type=message, error=error, awaits=awaits):
            why = tr("earlier ones are read and decided")
            if error:
                why = tr("the Router can decide it. It failed with {error}", error=error)
            elif awaits:
                why = tr("{places} is read again", places=", ".join(awaits))
            summary = tr("A message ({type}) is parked until {why}.", type=message, why=why)
        case decisions.Rejected():
            summary = tr("A malformed message was rejected.")
        case decisions.Erased(caches=True):
            summary = tr("An erasure told the Workers and Sources to discard their caches.")
        case decisions.Erased(events=events, blobs=blobs):
            summary = tr(
                "The text of {events} and {blobs} expired."
                if isinstance(event.facts, decisions.Expired)
                else "The text of {events} and {blobs} was erased.",
                events=counted(len(events), "event"),
                blobs=counted(len(blobs), "blob"),
            )
        case _:
            summary = tr(
                "An event that this release does not know ({type}, version {n}).",
                type=event.type,
                n=event.version,
            )
    worded = isinstance(
        event.facts, decisions.Noted | decisions.Alerted | decisions.Rejected | decisions.Erased
    )
    details = [Detail(field.capitalize(), words) for field, words in event.text.items() if worded][:1]
    return item(kind, summary, *details, minor=isinstance(event.facts, decisions.Refused | triggers.Pinned))
